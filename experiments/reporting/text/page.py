"""The web page's templates. Whatever they are given is escaped."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    # Reached from the top, since importing the monitor would take longer than a stored report does.
    style = (files("pape") / "monitoring" / "output" / "style.css").read_text("utf-8")
    return environment.get_template(f"{template}.html.jinja").render(style=style, **values)
