from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import daskem

NOTEBOOKS = Path(__file__).parents[2] / "docs" / "notebooks"


class Watcher(NotebookClient):
    """Also keeps what a display showed before its last update."""

    def process_message(self, msg, *rest):
        if msg["msg_type"] == "update_display_data":
            self.updates.append(msg["content"]["data"]["text/html"])
        return super().process_message(msg, *rest)


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook, and gives what its cells show, by media type."""
    for variable in ("DASK_SCHEDULER_ADDRESS", "DASKEM_FOLDER"):
        monkeypatch.delenv(variable, raising=False)

    def execute(name):
        notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
        assert not any(cell.get("outputs") for cell in notebook.cells)
        client = Watcher(notebook, timeout=240, resources={"metadata": {"path": tmp_path}})
        client.updates = []
        client.execute()
        shown = {"updates": client.updates}
        for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
            for kind, content in output.get("data", {output.get("name"): output.get("text")}).items():
                shown.setdefault(kind, []).append(content)
        assert "Traceback" not in "".join(shown.get("stderr", ()))
        return shown

    return execute


def test_city(execute):
    shown = execute("city")
    assert len(shown["image/png"]) == 5
    assert len(shown["image/gif"]) == 1
    assert any("<progress" in page for page in shown["updates"])


def test_cluster_writes_to_hdfs(execute, new_url, monkeypatch):
    monkeypatch.setenv("DASKEM_FOLDER", folder := new_url("hdfs"))
    shown = execute("cluster")
    assert len(shown["image/png"]) == 1
    assert any("<progress" in page and "http://127.0.0.1" in page for page in shown["updates"])
    assert not any("http://127.0.0.1" in page for page in shown["text/html"] if "<progress" in page)
    results = daskem.open_results(f"{folder}/tower.zarr")
    assert results.attrs["status"] == "complete"
    assert results["probes"].time[-1] >= 8e-6


def test_porting(execute):
    assert any("50,000" in page for page in execute("porting")["text/html"])
