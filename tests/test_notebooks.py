import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_a_notebook_is_stored_with_the_outputs_of_one_run_and_no_path(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run scripts/run_notebooks.py."
    assert pictures(notebook) >= 2
    assert not re.search(r"[\s\"']/(tmp|home|root|Users|work)/", path.read_text("utf-8"))


@each_notebook
@pytest.mark.slow
def test_a_notebook_runs_to_its_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": FOLDER}}).execute()
    assert pictures(notebook) == stored
