"""Digests of settings, data and code, from which cache keys and seeds derive."""

import ast
import hashlib
import json
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import pandas as pd

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
_distributions = cache(packages_distributions)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def seed_for(*names: Any) -> int:
    """A seed that depends on these names alone, and not on what else is in the sweep."""
    return int(digest(*names), 16) % 2**31


def of_frame(frame: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return digest(list(frame.columns), hashlib.sha256(rows.tobytes()).hexdigest())


def of_code(*modules: str) -> str:
    """Covers these modules, all of pape's or the user's that they import, and other packages' versions.

    Comments and layout do not count.
    """
    own = {"pape", *(module.partition(".")[0] for module in modules)}
    seen: dict[str, Any] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or not (top := _find(package)):
            continue
        if package not in own and _is_installed(top):
            seen[package] = _versions(package)
        elif (spec := _find(name)) and spec.origin and spec.origin.endswith(".py"):
            seen[name], imports = _parse(Path(spec.origin).read_bytes(), spec.parent or "")
            pending += imports
    return digest({name: value for name, value in seen.items() if value})


def _find(name: str) -> ModuleSpec | None:
    """Find a module without running it."""
    parent = name.rpartition(".")[0]
    if not parent:
        try:
            return find_spec(name)
        except ValueError:  # __main__, or a module made at run time
            return None
    outer = _find(parent)
    if not outer or not outer.submodule_search_locations:
        return None
    locations = list(outer.submodule_search_locations)
    # An editable install maps pape's subpackages by a finder of its own.
    return PathFinder.find_spec(name, locations) or (find_spec(name) if parent == "pape" else None)


def _is_installed(spec: ModuleSpec) -> bool:
    path = Path(spec.origin or next(iter(spec.submodule_search_locations or []), "built-in"))
    return (
        not path.is_absolute() or "site-packages" in path.parts or any(map(path.is_relative_to, _INSTALLED))
    )


@cache
def _versions(package: str) -> list[str]:
    return sorted({version(name) for name in _distributions().get(package, [])})


@cache
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    return digest(ast.unparse(tree)), list(_imports(tree, package))


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{module}.{alias.name}" for alias in node.names):
                yield name if _find(name) else module
