"""MLflow on a local store, and Weights & Biases offline."""

import json
import os
import struct
import threading
from pathlib import Path

import pytest
from support import policy_bytes, run_ars
from toy_envs import Point

import ars
from ars.tracking import sender, services
from ars.tracking.services import MLflow

QUICK = {"engine": "gym", "directions": 2, "workers": 0, "seed": 0, "quiet": True}


def test_mlflow_gets_each_row_once_across_a_resume(monkeypatch, tmp_path):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    log = lambda row, trainer: trainer.log(**{"level (m)": row["iteration"]})  # noqa: E731
    ars.train("toy_envs:Point", iterations=2, track="mlflow", logdir="run", name="first", callback=log, **QUICK)
    history = ars.resume("run", iterations=5, step_size=0.5).history

    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("ars").experiment_id])
    points = sorted((one.step, one.value) for one in client.get_metric_history(run.info.run_id, "train_return"))
    assert points == [(row["timesteps"], row["train_return"]) for row in history]
    assert (run.info.run_name, run.info.status, run.data.metrics["level _m_"]) == ("first", "FINISHED", 2)
    assert run.data.params["directions"] == "2" and run.data.tags["step_size"] == "0.5"


def logged_iterations(path):
    """A .wandb file is a LevelDB log: a header of 7 bytes, then records with 7 of their own."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, found = path.read_bytes(), 7, []
    assert len(content) < 2**15, "a second block would split records"
    while at < len(content):
        (size,) = struct.unpack_from("<H", content, at + 4)
        items = Record.FromString(content[at + 7 : (at := at + 7 + size)]).history.item
        found += [int(item.value_json) for item in items if "iteration" in (item.key, *item.nested_key)]
    return found


def test_wandb_continues_the_same_record(monkeypatch, tmp_path):
    pytest.importorskip("wandb")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    run_ars("train", "toy_envs:Point", "--iterations", 2, "--workers", 0, "--track", "wandb", "--logdir", "run")
    assert "has stopped" not in run_ars("resume", "run", "--iterations", 4).stderr
    files = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert {file.stem for file in files} == {f"run-{json.loads(Path('run/wandb.json').read_text())['id']}"}
    assert [logged_iterations(file) for file in files] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("hangs", "message"), [(False, "has stopped"), (True, "did not answer")])
def test_a_tracker_that_fails_or_hangs_costs_no_run(hangs, message, monkeypatch, capsys):
    pytest.importorskip("mlflow")
    released = threading.Event()

    def broken(*arguments):
        released.wait(60 * hangs)
        raise ConnectionError("the server is down")

    monkeypatch.setattr(MLflow, "open", broken)
    monkeypatch.setattr(sender, "_SECONDS_TO_CLOSE", 0.1 if hangs else 30)
    ars.train(Point, iterations=3, track="mlflow", logdir="tracked", **QUICK)
    assert capsys.readouterr().err.count(message) == 1
    released.set()
    ars.train(Point, iterations=3, logdir="plain", **QUICK)
    assert policy_bytes("tracked") == policy_bytes("plain")


@pytest.mark.parametrize(
    ("name", "variable", "off", "on"),
    [("mlflow", "MLFLOW_DISABLE_TELEMETRY", "true", "false"), ("wandb", "WANDB_ERROR_REPORTING", "false", "true")],
)
def test_a_library_reports_to_its_makers_only_if_the_user_says_so(name, variable, off, on, monkeypatch):
    at_import = []
    monkeypatch.setattr(services, "import_extra", lambda *names: at_import.append(os.environ.get(variable)))
    monkeypatch.delenv(variable)
    services.TRACKERS[name]()
    monkeypatch.setenv(variable, on)
    services.TRACKERS[name]()
    assert at_import == [off, on]


def test_an_unknown_tracker_and_a_run_with_no_folder_are_refused():
    with pytest.raises(ars.InputError, match="mlflow, wandb or none"):
        ars.train(Point, track="neptune")
    with pytest.raises(ars.InputError, match="Give logdir="):
        ars.train(Point, track="mlflow", **QUICK)
