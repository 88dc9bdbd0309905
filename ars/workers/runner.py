"""The handler that lives in each worker: an environment, its engine, and jobs turned into episodes."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ars.common.arrays import Ints
from ars.common.errors import InputError
from ars.engines.selection import BULLET, TWIN, VECTOR, for_scoring, for_training
from ars.envs.naming import is_simulator
from ars.envs.user_files import checksums
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.signals import described_io
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.workers.apart import Apart, packed_for_another_process
from ars.workers.player import Player
from ars.workers.spec import WorkerReport, WorkerSpec

# A chunk's parameters and noise are expanded this many numbers at a time.
_NUMBERS_AT_ONCE = 2**19
_NUMBERS_AT_ONCE_FOR_LANES = 2**22  # Lanes idle at the end of each call, so their calls are larger.


class EpisodeRunner:
    def __init__(self, spec: WorkerSpec) -> None:
        # A non-finite episode is counted and warned of once, by the trainer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"ars\.")
        self._spec, modules = spec, set(sys.modules)
        self._scoring: dict[str, Player] = {}
        candidates = for_training(spec.engine, spec.precision, spec.recorded_engine)
        if spec.scoring:
            candidates = for_scoring(spec.engine, spec.precision)
        # Before a build changes the globals that travel with a class from a script.
        packed = packed_for_another_process(spec) if spec.eval_env_kwargs else None
        training = Player(spec, candidates, asked := f"--engine {spec.engine}")
        may_share_world = bool(spec.eval_env_kwargs) and not training.instance.is_stock
        if may_share_world and packed is None and training.choice.name == TWIN:  # It could not take turns.
            training.close()
            training = Player(replace(spec, leaks=True), candidates, asked, folder=training.instance.folder)
        self._training = self._evaluation = training
        self._apart: Apart | None = None
        name = training.choice.name
        sums = checksums(
            spec.source, training.instance.env, modules, spec.env_kwargs | spec.eval_env_kwargs, spec.wrapper
        )
        io = described_io(training.instance.env, *training.spaces)
        core = getattr(training.instance.env, "unwrapped", None)
        own: dict[str, Any] = {"preset_task": training.instance.built.task} | (
            core._report() if is_simulator(core) else {}
        )
        ActionMap(training.spaces[1])  # Refuses an action space that no policy can serve.
        training.rest()
        engine, recorded = spec.eval_engine or spec.engine, None if spec.eval_engine else name
        if may_share_world and packed is not None:
            kwargs = spec.env_kwargs | spec.eval_env_kwargs
            changes = {"env_kwargs": kwargs, "eval_env_kwargs": {}, "engine": engine, "recorded_engine": recorded}
            self._apart = Apart(EpisodeRunner, packed, changes | {"eval_engine": None})
        elif spec.eval_env_kwargs or spec.eval_engine not in (None, name, spec.engine):
            asked = f"--eval-engine {spec.eval_engine}" if spec.eval_engine else asked
            if may_share_world:
                training.take_turns()
            candidates = for_training(engine, spec.precision, recorded)
            self._evaluation = Player(spec, candidates, asked, evaluation=True, folder=training.instance.folder)
            if may_share_world:
                self._evaluation.take_turns()
            self._evaluation.rest()
        found, limit, choice = (
            self._evaluation.spaces,
            self._evaluation.instance.built.step_limit,
            self._evaluation.choice,
        )
        if self._apart is not None:
            apart = self._apart.report
            found, limit, choice = (apart.observations, apart.actions), apart.step_limit, apart.engine
        own |= {"io": io, "checksums": sums}
        self.report = WorkerReport(
            *training.spaces, training.instance.built.step_limit, limit, training.choice, choice, **own
        )
        try:
            _refuse_other_spaces(training.spaces, found)
        except InputError:
            self.close()
            raise

    def __call__(self, rollout: Rollout, jobs: Jobs) -> Episodes:
        if rollout.evaluation and self._apart is not None:
            return self._apart.play(rollout, jobs)
        env = self._env_for(rollout)
        width = env.choice.width
        numbers_per_job = max(1, rollout.policy.params.size)
        if rollout.exploration is not None:
            numbers_per_job += rollout.horizon * rollout.policy.network.outputs
        at_once = _NUMBERS_AT_ONCE if width == 1 else _NUMBERS_AT_ONCE_FOR_LANES
        calls = math.ceil(len(jobs) * numbers_per_job / at_once)
        stride = width * math.ceil(len(jobs) / (calls * width))
        parts = [jobs] if calls == 1 else (jobs[start : start + stride] for start in range(0, len(jobs), stride))
        episodes = Episodes.joined(
            [env.run(rollout, part.params(rollout), part.seeds, part.output_noise(rollout)) for part in parts]
        )
        episodes.mark_nonfinite()
        return episodes

    @property
    def call_result(self) -> Any:
        return self._training.instance.call_result

    def call(self, calls: tuple[str, ...]) -> bool:
        """Make these further calls. False, with nothing done, if an engine has copied the environment's constants."""
        if any(env.choice.name == BULLET for env in self._envs()):
            return False
        if self._apart is not None and not self._apart.call(calls):
            return False
        for env in self._envs():
            env.call(calls)
        self._spec = replace(self._spec, calls=self._spec.calls + calls)
        return True

    def audit(self, policy: Policy, seeds: Ints, horizon: int) -> str:
        engine: Any = self._training.engine
        return engine.audit(policy, seeds, horizon)

    def kept_state(self) -> list[str]:
        return self._training.kept_state()

    def close(self) -> None:
        if self._apart is not None:
            self._apart.close()
        for env in self._envs():
            env.close()

    def _envs(self) -> list[Player]:
        return list(dict.fromkeys([self._training, self._evaluation, *self._scoring.values()]))

    def _env_for(self, rollout: Rollout) -> Player:
        if not rollout.evaluation:
            return self._training
        if (name := other_engine(rollout, self.report)) is None:
            return self._evaluation
        if name not in self._scoring:  # Most workers never need it, or only once the run has ended.
            candidates = for_scoring("auto" if name == VECTOR else name, self._spec.precision if name == TWIN else None)
            candidates = replace(candidates, vector=False)  # Its jobs do not come in blocks.
            self._scoring[name] = Player(
                self._spec, candidates, f"--engine {name}", evaluation=True, folder=self._training.instance.folder
            )
        return self._scoring[name]


def other_engine(rollout: Rollout, report: WorkerReport) -> str | None:
    """The engine that a rollout is to be scored on, or None if that is the one that evaluates."""
    if (rollout.scored_on == TWIN) == (report.eval_engine.name == TWIN):
        return None
    return rollout.scored_on


def _refuse_other_spaces(training: Sequence[spaces.Space], evaluation: Sequence[spaces.Space]) -> None:
    needed, found = (" -> ".join(map(spaces.label, pair)) for pair in (training, evaluation))
    if found != needed:
        raise InputError(
            f"--eval-env-kwargs changes the spaces from {needed} to {found}. "
            "Put that argument in --env-kwargs, so that training has it too."
        )
