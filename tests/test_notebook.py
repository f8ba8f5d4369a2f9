from pathlib import Path

import nbformat
from nbclient import NotebookClient

TOUR = Path(__file__).parent.parent / "docs" / "tour.ipynb"


def test_the_notebook_runs_learns_and_draws(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    notebook = nbformat.read(TOUR, as_version=4)
    check = "assert accuracies[0] > 0.6 > accuracies[-1] and len(results) == 12\n"
    check += "assert devices == 2 and abs(spread_accuracies - accuracies).max() < 0.02"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    assert "wmae: holds" in "".join(output.get("text", "") for output in outputs)
