"""The twin as an engine, behind its three nets: refusals while compiling, guards with a replay, and audits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.compiler.native import Native
from ars.compiler.work import operations
from ars.engines.base import AUDITED_EPISODES, Unsupported
from ars.engines.twin.audit import AFTER_A_RESET, Act, Audit, reset_lanes
from ars.engines.twin.lanes import Lanes
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.reward_parts import find_parts
from ars.engines.twin.task import TracedTask, traced_task
from ars.policy import spaces
from ars.policy.core import Policy, forward_pass
from ars.policy.network import Network
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout

_FIRST_AUDIT_STEPS, _ENOUGH_AUDITED_STEPS = 150, 250
_TRIAL_STEPS, _MOST_TRIPPED = 1000, 0.5
_ACTION_NOISE = 0.7
_MOST_NETWORKS = 4


class Twin:
    def __init__(self, plain: PlainTask, precision: str | None = None, horizon: int | None = None) -> None:
        self.plain, self._horizon = plain, min(horizon or _TRIAL_STEPS, _TRIAL_STEPS)
        self._refusal = ""  # Once the environment has changed into one that cannot be compiled.
        self._compile(precision)
        self.width, self.precision = self.traced.program.width, self.traced.program.real.value

    @property
    def remark(self) -> str:
        """What a user should know of how it was compiled."""
        remarks = [self.plain.left_out]
        if self.traced.real_resets is not None:
            remarks.append(f"its resets run in Python, since {self.traced.reset_refusal}")
        return "; ".join(filter(None, remarks))

    @property
    def findings(self) -> tuple[float, tuple[str, ...], int]:
        """The operations in a step, the terms that were found in the reward, and the number of its summands."""
        task = self.traced
        return operations(task.step.body), tuple(task.reward_parts.found), len(task.summands)

    def _compile(self, precision: str | None, reset_refusal: str = "") -> None:
        self.traced = task = traced_task(self.plain, precision, reset_refusal=reset_refusal)
        self.lanes, self._machine = Lanes(task), Native(task.program)
        self._lanes_of: dict[Network, Lanes] = {}
        if task.program.reasons and (reason := _usual_trip(task, self._machine, self._horizon)):
            raise Unsupported(f"most episodes would have to be played again in Python, where {reason}")
        rng = np.random.default_rng(0)

        def at_random() -> Act:
            decode = self.plain.actions.decoder()
            return lambda _: decode(_ACTION_NOISE * rng.standard_normal(self.plain.actions.outputs))

        if mismatch := self.audit_actors(at_random, range(1, 1 + AUDITED_EPISODES), _FIRST_AUDIT_STEPS):
            if not (mismatch.endswith(AFTER_A_RESET) and task.has_physics and task.real_resets is None):
                raise Unsupported(f"it fails its audit: {mismatch}")
            # Such as one that lifts a robot until it is just clear of the floor, where round-off decides.
            self._compile(precision, f"it fails its audit: {mismatch}")
        else:
            task.reward_parts = find_parts(task, self._machine, self._horizon)

    def refresh(self) -> None:
        """Compile again, since the environment has changed."""
        try:
            self._compile(self.precision)
            self._refusal = ""
        except Unsupported as refusal:
            self._refusal = str(refusal)

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        if not self._refusal and self.traced.changed_constant():
            self.refresh()
        in_python = replace(rollout, reward=self.traced.reward_parts.without_trace(rollout.reward))
        if self._refusal:
            return replace(
                self.plain.engine.run(in_python, params, seeds, noise), replayed=Counter({self._refusal: len(seeds)})
            )
        episodes = self._lanes_for(rollout.policy.network).run(rollout, params, seeds, noise)
        if len(rows := np.flatnonzero(episodes.endings < 0)):
            reasons = Counter(self.traced.program.reasons[-ending - 1] for ending in episodes.endings[rows])
            again = self.plain.engine.run(in_python, params[rows], seeds[rows], None if noise is None else noise[rows])
            return replace(episodes.with_rows(rows, again), replayed=reasons)
        return episodes

    def _lanes_for(self, network: Network) -> Lanes:
        """A race takes turns between networks, and each has a loop of its own to compile."""
        if network not in self._lanes_of:
            kept = list(self._lanes_of.items())[1 - _MOST_NETWORKS :]
            self._lanes_of = dict([*kept, (network, Lanes(self.traced) if kept else self.lanes)])
        return self._lanes_of[network]

    def audit(self, policy: Policy, seeds: Ints, horizon: int) -> str:
        """What differs along this policy's episodes, for one whole one or a few short ones. Nothing if all is well."""
        if self._refusal:
            return self._refusal
        if self.traced.changed_constant():
            self.refresh()
            return self._refusal or self.audit(policy, seeds, horizon)

        def acting() -> Act:
            forward, decode = forward_pass(policy, policy.params), policy.actions.decoder()
            return lambda observation: decode(forward(np.append(observation, 1.0)))

        return self.audit_actors(acting, seeds[:AUDITED_EPISODES].tolist(), horizon)

    def audit_actors(self, new_actor: Callable[[], Act], seeds: Iterable[int], steps: int) -> str:
        """Likewise, with a new actor for each episode."""
        audit, mismatch = Audit(self.traced, self._machine), ""
        for seed in seeds:
            if not mismatch and len(audit.steps) < min(steps / 2, _ENOUGH_AUDITED_STEPS):
                mismatch = audit.play(seed, new_actor(), steps)
        if cell := self.traced.changed_constant():
            return f"playing it changes {cell}, by code that is not compiled"
        return mismatch or audit.mismatch()


def _usual_trip(task: TracedTask, machine: Native, horizon: int) -> str:
    """The reason that most of a few episodes of random actions trip a guard, if they do."""
    width, rng, actions = task.program.width, np.random.default_rng(0), task.plain.actions
    reset_lanes(task, machine, np.arange(width))
    decode, outputs = actions.decoder(), _ACTION_NOISE * rng.standard_normal((4 * width, actions.outputs))
    choices = np.array([spaces.flat_action(actions.space, decode(row)) for row in outputs])
    tripped, playing = np.zeros(width, int), machine[task.playing][0]
    for picks in rng.integers(len(choices), size=(horizon, width)):
        machine[task.action][...] = choices[picks].T
        machine.run(task.step)
        np.copyto(tripped, machine[task.tripped][0], "unsafe", playing < 0)
        playing[(machine[task.done][0] < 0) | (tripped > 0)] = 0
        if not playing.any():
            break
    if np.count_nonzero(tripped) <= _MOST_TRIPPED * width:
        return ""
    return task.program.reasons[Counter(tripped[tripped > 0].tolist()).most_common(1)[0][0] - 1]
