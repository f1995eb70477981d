"""Imports run one way, in the order that the architecture page states."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_folder_imports_one_listed_below_it():
    page = (ROOT / "docs/architecture.md").read_text()
    folders = re.findall(r"^\| `([\w/]+)/` \|", page, re.MULTILINE)
    order = ["errors", "datasets", *(Path(folder).name for folder in folders)]
    present = {path.parent.name for path in ROOT.glob("pape/*/__init__.py")}
    assert present - {"conf"} == set(order[2:])
    upwards = []
    for folder in folders:
        allowed = order[: order.index(Path(folder).name) + 1]
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                used = getattr(node, "module", "").split(".") if isinstance(node, ast.ImportFrom) else []
                if used[:1] == ["pape"] and used[1:] and used[1] not in allowed:
                    upwards.append(f"{path.relative_to(ROOT)} imports {node.module}")
    assert upwards == []
