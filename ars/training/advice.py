"""Warnings that a run's rows call for, each given once."""

from collections import deque

from ars.common.messages import WarnOnce
from ars.rollout.measures import missing
from ars.runs.metrics import Row

_PLATEAU_EVALUATIONS = 5
_STANDING_PROGRESS_PER_STEP = 0.1  # The walkers pay about one a step for each metre a second.

_NONFINITE = (
    "the simulation diverged, or an episode had NaN or infinity in a reward or observation. Such episodes stay out "
    "of the statistics, score as the batch's worst, and are counted as nonfinite_episodes."
)
_FAILED = (
    "an episode failed three times and scores as the batch's worst (--on-failure worst). Such episodes are "
    "counted as failed_episodes, and the run may no longer repeat byte for byte."
)
_EVALUATION = "an evaluation episode failed or had NaN or infinity. It is left out, and counted as eval_set_aside."
_STANDING = (
    "the run has plateaued on the alive bonus alone: the robot stays up but does not travel. Try "
    "--reward-weights alive=0 or --shift 1 in a new run, or --preset auto."
)


class Advice:
    def __init__(self) -> None:
        self._warn_once = WarnOnce()
        self._standing: deque[bool] = deque([False], maxlen=_PLATEAU_EVALUATIONS)

    def consider(self, row: Row, algorithm_warning: str | None, horizon: int) -> None:
        if (progress := row.get("eval_progress")) is not None:
            length = row["eval_length"]
            still = abs(progress) < _STANDING_PROGRESS_PER_STEP * length
            self._standing.append(still and row["eval_return"] > 0 and length > horizon / 2)
        for called_for, message in (
            (algorithm_warning, algorithm_warning),
            (row["nonfinite_episodes"], _NONFINITE),
            (row.get("failed_episodes"), _FAILED),
            (row.get("eval_set_aside"), _EVALUATION),
            (all(self._standing), _STANDING),
        ):
            if called_for and message:
                self._warn_once(message)
        for name, value in row.items():
            if value is None and name.startswith("info_"):
                self._warn_once(missing(name.removeprefix("info_")))
