"""In a real Jupyter kernel, reached through socket files."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT
from visible_envs import Fader

import ars

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
jupyter_client = pytest.importorskip("jupyter_client")


@pytest.fixture
def connection(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        monkeypatch.setenv("IPYTHONDIR", folder)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
        yield {"transport": "ipc", "ip": f"{folder}/kernel", "connection_file": f"{folder}/kernel.json"}


def test_the_example_runs(connection):
    notebook = nbformat.read(ROOT / "examples/own_environment.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.NotebookClient(notebook, km=jupyter_client.AsyncKernelManager(**connection)).execute(cleanup_kc=True)

    def shown(source, kind):
        cell = next(cell for cell in notebook.cells if cell.cell_type == "code" and source in cell.source)
        return "".join(output.get("data", {}).get(kind, "") for output in cell.outputs)

    assert shown("break", "text/html").count("<svg") == 1
    assert shown("trainer.policy", "text/html").count("<rect") == 8
    assert "60 iterations" in shown("trainer.set", "text/html")
    assert "eval_return" in shown("DataFrame", "text/html")
    assert shown("run.plot", "image/png")
    assert "data:video/mp4;base64,AAAA" in shown("play(run", "text/html")
    assert float(shown("ars.evaluate", "text/plain").split()[1]) > -25  # Doing nothing scores about -49.
    assert ars.load("puck.npy").network.widths == (4, 2)
    assert "pgpe" in shown("ars.compare", "text/html")


def test_an_interrupted_cell_goes_on_to_the_same_bytes(connection):
    manager = jupyter_client.KernelManager(**connection)
    manager.start_kernel()
    client = manager.client()
    client.start_channels()

    def execute(code, interrupt_at=None):
        def watch(message):
            nonlocal interrupt_at
            if message["msg_type"] == interrupt_at:
                interrupt_at = None
                manager.interrupt_kernel()

        # Otherwise the kernel may drop the next request, as it drops the queued cells after an error.
        return client.execute_interactive(code, output_hook=watch, timeout=120, stop_on_error=False)["content"]

    try:
        client.wait_for_ready(120)
        setup = (
            "import ars; from visible_envs import Fader; settings = dict(engine='gym', directions=4, seed=1, workers=2)"
        )
        assert execute(f"{setup}; trainer = ars.Trainer(Fader, **settings)")["status"] == "ok"
        # The curve's first redrawing shows both that it is live and that training is under way.
        stopped = execute("for _ in trainer.run(iterations=10**6): pass", interrupt_at="update_display_data")
        assert stopped["ename"] == "KeyboardInterrupt"
        going_on = """
total = len(trainer.history) + 5
list(trainer.run(iterations=total))
trainer.policy.save("interrupted.npy")
trainer.close()
ars.train(Fader, iterations=total, **settings).policy.save("undisturbed.npy")
"""
        assert execute(going_on)["status"] == "ok"
        assert Path("interrupted.npy").read_bytes() == Path("undisturbed.npy").read_bytes()
        rescue = """
try:
    ars.train(Fader, iterations=10**6, **settings)
except KeyboardInterrupt as stop:
    stop.run.policy.save("rescued.npy")
"""
        assert execute(rescue, interrupt_at="update_display_data")["status"] == "ok"
        assert ars.load("rescued.npy").obs_count > 0
        execute("ars.train(Fader, iterations=10**6, **settings)", interrupt_at="update_display_data")
        assert execute("import sys; sys.last_value.run.policy.save('late.npy')")["status"] == "ok"
        assert ars.load("late.npy").obs_count > 0
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def test_displays_escape_text_and_cope_with_an_untrained_run():
    with ars.Trainer(Fader, workers=0) as trainer:
        run = trainer.result()
    assert "none yet" in run._repr_html_()
    page = replace(run.policy, env="<b>bold</b>")._repr_html_()
    assert "&lt;b&gt;bold" in page and page.count('fill="#f5f5f5"') == 2
