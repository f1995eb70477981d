"""Finds the packages, which pyproject.toml can do only through symbolic links that Windows does not check out."""

from setuptools import find_packages, setup

beside_the_library = find_packages(include=["baselines*", "conf*", "experiments*"])
setup(packages=sorted({*find_packages(include=["pape*"]), *(f"pape.{name}" for name in beside_the_library)}))
