"""Experiment trackers behind one small interface. Each method may block or raise, so the trainer never calls one."""

from __future__ import annotations

import os
import re
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from ars.common.errors import import_extra
from ars.common.files import to_json

Numbers = dict[str, float]


class Tracker(Protocol):
    def open(self, record: str | None, name: str, config: Mapping[str, Any], folder: Path) -> str:
        """Continue the record with this id, or begin one. Returns its id."""

    def record(self, config: Mapping[str, Any]) -> None:
        """Add these settings."""

    def log(self, rows: list[Numbers]) -> None: ...

    def close(self, finished: bool) -> None: ...


class MLflow:
    """MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME say where. The user's own active run is left alone."""

    def __init__(self) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # First, since the import starts its client.
        self._mlflow = import_extra("mlflow", "mlflow", "--track mlflow")

    def open(self, record: str | None, name: str, config: Mapping[str, Any], folder: Path) -> str:
        self._client = client = self._mlflow.MlflowClient()
        if record is None:
            self._id = client.create_run(self._experiment(), run_name=name).info.run_id
        else:
            self._id = record
            client.update_run(record, status="RUNNING")
        self.record(config)
        return self._id

    def record(self, config: Mapping[str, Any]) -> None:
        mlflow, client = self._mlflow, self._client
        # A parameter cannot change, so a setting that a resume has changed becomes a tag.
        logged = client.get_run(self._id).data.params
        texts = {key: (value if isinstance(value, str) else to_json(value))[:500] for key, value in config.items()}
        params = [mlflow.entities.Param(key, text) for key, text in texts.items() if key not in logged]
        tags = [mlflow.entities.RunTag(key, text) for key, text in texts.items() if logged.get(key, text) != text]
        client.log_batch(self._id, params=params, tags=tags)

    def log(self, rows: list[Numbers]) -> None:
        now, metric = int(1000 * time.time()), self._mlflow.entities.Metric
        points = [
            metric(re.sub(r"[^\w\-. :]", "_", name), value, now, int(row["timesteps"]))
            for row in rows
            for name, value in row.items()
        ]
        self._client.log_batch(self._id, metrics=points)

    def close(self, finished: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if finished else "KILLED")

    def _experiment(self) -> str:
        name = self._mlflow.environment_variables.MLFLOW_EXPERIMENT_NAME.get() or "ars"
        try:
            return self._client.create_experiment(name)
        except self._mlflow.MlflowException:  # Asking first would race with the other runs of a sweep.
            if (experiment := self._client.get_experiment_by_name(name)) is None:
                raise
            return experiment.experiment_id


class WeightsAndBiases:
    """WANDB_PROJECT, WANDB_MODE and the library's other variables say where."""

    def __init__(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # Its service process and its analytics obey this too.
        self._wandb = import_extra("wandb", "wandb", "--track wandb")

    def open(self, record: str | None, name: str, config: Mapping[str, Any], folder: Path) -> str:
        record = record or secrets.token_hex(6)
        self._run = self._wandb.init(
            id=record,
            resume="allow",
            reinit="create_new",
            name=name,
            project=os.environ.get("WANDB_PROJECT", "ars"),
            dir=folder,
            config=dict(config),
            allow_val_change=True,
            settings=self._wandb.Settings(console="off", silent=True),
        )
        self._run.define_metric("*", step_metric="timesteps")
        return record

    def record(self, config: Mapping[str, Any]) -> None:
        self._run.config.update(dict(config), allow_val_change=True)

    def log(self, rows: list[Numbers]) -> None:
        for row in rows:
            self._run.log(row)

    def close(self, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)


TRACKERS: dict[str, type[Tracker]] = {"mlflow": MLflow, "wandb": WeightsAndBiases}
