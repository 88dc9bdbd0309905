"""A run to look at: its policies, settings and history."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ars.common.errors import InputError
from ars.common.messages import short
from ars.policy.core import Policy
from ars.policy.display import facts_table
from ars.runs.folder import BEST, CONFIG, METRICS, existing_run
from ars.runs.loading import open_policy, with_trusted_env
from ars.runs.manifest import read_manifest
from ars.runs.metrics import Row, read_rows
from ars.training.summary import closing_scores
from ars.viewing.plotting import plot
from ars.viewing.sketch import Sketch
from ars.workers.spec import WorkerSpec


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train`, `resume` and `load_run` return."""

    policy: Policy  # The latest.
    best: Policy | None  # By evaluation.
    config: dict[str, Any]  # As in config.json.
    logdir: Path | None
    history: list[Row]  # One flat dict for each iteration, as in metrics.jsonl.

    def plot(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        x: str = "steps",
        metric: str | None = None,
        csv: str | os.PathLike[str] | None = None,
    ) -> Any:
        """The learning curve as a matplotlib figure, which `out` also saves. The arguments are `ars.plot`'s."""
        return plot(self, out, x=x, metric=metric, csv=csv)

    def _repr_html_(self) -> str:
        last = self.history[-1] if self.history else {}
        scores = [row["eval_return"] for row in self.history if row.get("eval_return") is not None]
        closing, best = closing_scores(last)
        facts = {
            "Run of": f"{self.config['algo']} on {self.config['env'] or 'a custom task'}, seed {self.config['seed']}",
            "Trained for": f"{last.get('iteration', 0):,} iterations, {last.get('timesteps', 0):,} steps, "
            f"{last.get('seconds', 0):,.1f} s",
            "Evaluation return": closing or (short(scores[-1]) if scores else "none yet"),
            **({"Best policy": best} if best else {}),
            "Network": self.policy.network,
            "Folder": self.logdir or "none: it is in memory only",
        }
        return facts_table(facts) + Sketch(self.history).html()

    def __repr__(self) -> str:
        place = "in memory" if self.logdir is None else f"in {self.logdir}"
        env = self.config["env"] or "a custom task"
        return f"<Run of {self.config['algo']} on {env}, {len(self.history):,} iterations, {place}>"


def load_run(path: str | os.PathLike[str]) -> Run:
    """Read a run folder without training. The run may still be going."""
    folder = existing_run(path)
    config = read_manifest(folder / CONFIG).as_json()
    best = _own_policy(folder, best=True) if (folder / BEST).exists() else None
    return Run(_own_policy(folder, best=False), best, config, folder, read_rows(folder / METRICS))


def copy_for_user(policy: Policy, spec: WorkerSpec) -> Policy:
    """A copy that the user may change, and that knows its environment even if no file could name it."""
    moments = policy.normalizer.moments
    normalizer = replace(
        policy.normalizer, moments=replace(moments, mean=moments.mean.copy()), std=policy.obs_std.copy()
    )
    return with_trusted_env(replace(policy, params=policy.params.copy(), normalizer=normalizer), spec)


def _own_policy(folder: Path, best: bool) -> Policy:
    policy = open_policy(folder, best)
    if not isinstance(policy, Policy):
        raise InputError(f"the policy file in {folder} is not one of ours. `ars resume` writes it again.")
    return policy
