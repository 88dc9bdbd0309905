"""The handler that lives in each worker: an environment, its engine, and jobs turned into episodes."""

from __future__ import annotations

import math
import warnings

from ars.engines.base import Engine, Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.selection import GENERIC, TWIN, Candidates, Choice, Needs, fast_engine, for_scoring, for_training
from ars.envs.building import BuiltEnv, build_env
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.divergence import watching_for_divergence
from ars.envs.terms import step_with_terms
from ars.errors import InputError
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, Jobs, Rollout
from ars.workers.task import Task, TaskReport

# A chunk's parameters and noise are expanded this many numbers at a time.
_NUMBERS_AT_ONCE = 2**19
_NUMBERS_AT_ONCE_FOR_LANES = 2**22  # They drain at the end of each call.


class EpisodeRunner:
    def __init__(self, task: Task) -> None:
        # A non-finite episode is counted and warned of once, by the trainer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"ars\.")
        self._task = task
        self._scoring: dict[str, _Stage] = {}
        candidates = for_training(task.engine, task.precision, task.recorded_engine)
        if task.scoring:
            candidates = for_scoring(task.engine, task.precision)
        self._training = self._evaluation = training = _Stage(task, candidates, f"--engine {task.engine}")
        name = training.choice.name
        if task.eval_env_kwargs or task.eval_engine not in (None, name, task.engine):
            asked = f"--eval-engine {task.eval_engine}" if task.eval_engine else f"--engine {task.engine}"
            candidates = for_training(
                task.eval_engine or task.engine, task.precision, None if task.eval_engine else name
            )
            self._evaluation = _Stage(task, candidates, asked, evaluation=True)
        evaluation = self._evaluation
        if list(map(spaces.label, training.spaces)) != list(map(spaces.label, evaluation.spaces)):
            found, needed = (" -> ".join(map(spaces.label, stage.spaces)) for stage in (evaluation, training))
            raise InputError(
                f"--eval-env-kwargs changes the spaces from {needed} to {found}. "
                "Put that argument in --env-kwargs, so that training has it too."
            )
        ActionMap(training.spaces[1])  # Refuses an action space that no policy can serve.
        self.report = TaskReport(
            *training.spaces, training.built.step_limit, evaluation.built.step_limit, training.choice, evaluation.choice
        )

    def __call__(self, rollout: Rollout, jobs: Jobs) -> Episodes:
        stage = self._stage(rollout)
        engine, width = stage.engine_for(rollout), stage.choice.width
        numbers_per_job = rollout.policy.params.size
        if rollout.exploration is not None:
            numbers_per_job += rollout.horizon * rollout.policy.network.outputs
        at_once = _NUMBERS_AT_ONCE if width == 1 else _NUMBERS_AT_ONCE_FOR_LANES
        calls = math.ceil(len(jobs) * numbers_per_job / at_once)
        stride = width * math.ceil(len(jobs) / (calls * width))
        parts = [jobs] if calls == 1 else (jobs[start : start + stride] for start in range(0, len(jobs), stride))
        episodes = Episodes.joined(
            [engine.run(rollout, part.params(rollout), part.seeds, part.output_noise(rollout)) for part in parts]
        )
        episodes.mark_nonfinite()
        return episodes

    def close(self) -> None:
        for stage in dict.fromkeys([self._training, self._evaluation, *self._scoring.values()]):
            stage.built.close()

    def _stage(self, rollout: Rollout) -> _Stage:
        if not rollout.evaluation:
            return self._training
        if (name := other_engine(rollout, self.report)) is None:
            return self._evaluation
        if name not in self._scoring:  # Most workers never need it, or only once the run has ended.
            candidates = for_scoring(name, self._task.precision if name == TWIN else None)
            self._scoring[name] = _Stage(self._task, candidates, f"--engine {name}", evaluation=True)
        return self._scoring[name]


def other_engine(rollout: Rollout, report: TaskReport) -> str | None:
    """The engine that a rollout is to be scored on, unless the one that evaluates will do."""
    if (rollout.scored_on == TWIN) == (report.eval_engine.name == TWIN):
        return None
    return rollout.scored_on


class _Stage:
    """An environment with the engine that plays it."""

    def __init__(self, task: Task, candidates: Candidates, asked: str, evaluation: bool = False) -> None:
        kwargs = task.env_kwargs | task.eval_env_kwargs if evaluation else task.env_kwargs
        self.built = build_env(task.source, kwargs, task.episode_length)
        self.spaces = read_spaces(self.built.env)
        self._task, self._observations = task, self.spaces[0]
        needs = Needs(task.info_keys, task.term_keys, task.shaping is not None)
        try:
            self.engine, self.choice = fast_engine(self.built, candidates, needs)
        except Unsupported as reason:
            if GENERIC not in candidates.names:
                raise InputError(f"{asked} is not possible: {reason}. Use {asked.split()[0]} auto.") from None
            self.engine = _generic_engine(task, self.built, self.spaces[0])
            self.choice = Choice(GENERIC, str(reason))

    def engine_for(self, rollout: Rollout) -> Engine:
        """A saved policy may number the characters of a Text observation in another order."""
        if (observations := spaces.numbered_as(self.spaces[0], rollout.policy.observations)) != self._observations:
            self.engine, self._observations = _generic_engine(self._task, self.built, observations), observations
        return self.engine


def _generic_engine(task: Task, built: BuiltEnv, observations: spaces.Space) -> Engine:
    simulator = GymSimulator(built.env)
    if set(STOCK_TERMS) & {*task.info_keys, *task.term_keys}:
        simulator.step = step_with_terms(built.env) or simulator.step
    return LoopEngine(watching_for_divergence(simulator, built.env), observations, task.info_keys, task.shaping)
