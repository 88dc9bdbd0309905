"""The handler that lives in each worker: an environment, its engine, and jobs turned into episodes."""

from __future__ import annotations

import warnings
from typing import Any

from ars.engines.base import Engine, Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.selection import GENERIC, Choice, fast_engine
from ars.envs.building import BuiltEnv, build_env
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.terms import step_with_terms
from ars.errors import InputError
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, Jobs, Rollout
from ars.workers.task import Task, TaskReport

# A chunk's parameters and noise are expanded this many numbers at a time.
_NUMBERS_AT_ONCE = 2**19


class EpisodeRunner:
    def __init__(self, task: Task) -> None:
        # A non-finite episode is counted and warned of once, by the trainer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"ars\.")
        self._training = self._evaluation = _Stage(task, task.env_kwargs)
        if task.eval_env_kwargs:
            self._evaluation = _Stage(task, task.env_kwargs | task.eval_env_kwargs)
        training, evaluation = self._training, self._evaluation
        if list(map(spaces.label, training.spaces)) != list(map(spaces.label, evaluation.spaces)):
            found, needed = (" -> ".join(map(spaces.label, stage.spaces)) for stage in (evaluation, training))
            raise InputError(
                f"--eval-env-kwargs changes the spaces from {needed} to {found}. "
                "Put that argument in --env-kwargs, so that training has it too."
            )
        ActionMap(training.spaces[1])  # Refuses an action space that no policy can serve.
        self.report = TaskReport(
            *training.spaces, training.built.step_limit, evaluation.built.step_limit, training.choice
        )

    def __call__(self, rollout: Rollout, jobs: Jobs) -> Episodes:
        engine = (self._evaluation if rollout.evaluation else self._training).engine
        numbers_per_job = rollout.policy.params.size
        if rollout.exploration is not None:
            numbers_per_job += rollout.horizon * rollout.policy.network.outputs
        stride = max(1, _NUMBERS_AT_ONCE // numbers_per_job)
        parts = (jobs[start : start + stride] for start in range(0, len(jobs), stride))
        episodes = Episodes.joined(
            [engine.run(rollout, part.params(rollout), part.seeds, part.output_noise(rollout)) for part in parts]
        )
        episodes.mark_nonfinite()
        return episodes

    def close(self) -> None:
        self._training.built.close()
        if self._evaluation is not self._training:
            self._evaluation.built.close()


class _Stage:
    """An environment with the engine that plays it."""

    def __init__(self, task: Task, kwargs: dict[str, Any]) -> None:
        self.built = build_env(task.source, kwargs, task.episode_length)
        self.spaces = read_spaces(self.built.env)
        try:
            _require_only_stock_features(task)
            self.engine, self.choice = fast_engine(self.built)
        except Unsupported as reason:
            if task.engine == "fast":
                raise InputError(f"--engine fast is not possible: {reason}. Use --engine auto.") from None
            self.engine = _generic_engine(task, self.built, self.spaces[0])
            self.choice = Choice(GENERIC, str(reason))


def _require_only_stock_features(task: Task) -> None:
    if task.engine == GENERIC:
        raise Unsupported("as asked")
    if task.shaping is not None:
        raise Unsupported("a shaped reward needs the environment's own step")
    if needed := [*task.info_keys, *(key for key in task.term_keys if key not in STOCK_TERMS)]:
        raise Unsupported(f"info[{needed[0]!r}] comes only from the environment's own step")


def _generic_engine(task: Task, built: BuiltEnv, observations: spaces.Space) -> Engine:
    simulator = GymSimulator(built.env)
    if set(STOCK_TERMS) & {*task.info_keys, *task.term_keys}:
        simulator.step = step_with_terms(built.env) or simulator.step
    return LoopEngine(simulator, observations, task.info_keys, task.shaping)
