"""The start-up check of an `ars.Simulator`: every result of its compiled methods against that of the plain ones."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from ars.compiler.native import Native
from ars.engines.base import Unsupported
from ars.engines.twin.task import TracedTask
from ars.envs.contract import GymSimulator, read_spaces
from ars.policy.actions import ActionMap

_SEEDS, _STEPS = (1, 2, 3), 40
# The tolerance, and the share of steps that may miss it. In float32 a step may land on the other side of a threshold.
_RULES = {"single": (1e-3, 0.1), "double": (1e-5, 0.0)}


@np.errstate(all="ignore")
def check(task: TracedTask, env: Any) -> None:
    """Raise `Unsupported` unless they agree on single steps from the plain episodes' states, under random actions."""
    machine, plain, actions = Native(task.program), GymSimulator(env), ActionMap(read_spaces(env)[1])
    rng, decode = np.random.default_rng(0), actions.decoder()
    tolerance, allowed = _RULES[task.program.real.value]
    misses = defaultdict(list)

    def compare(method: str, expected: Any, found: Any) -> None:
        expected = np.ravel(expected)
        same = expected.shape == found.shape and np.allclose(found, expected, tolerance, tolerance, equal_nan=True)
        misses[method].append(not same)

    for seed in _SEEDS:
        machine[task.start][...], machine[task.starting][...] = task.task.starts(np.array([seed])).T, -1
        machine.run(task.reset)
        observation = plain.reset(seed)
        state = task.task.state_of(env)[0][0]
        compare("initial_state", env.state, machine[state][:, 0])
        compare("observe", observation, machine[task.observation][:, 0])
        for _ in range(_STEPS):
            for slots, values in task.task.state_of(env):
                machine[slots][...] = values[:, None]
            action = decode(0.7 * rng.standard_normal(actions.outputs))
            machine[task.action][...] = np.ravel(action)[:, None]
            machine.run(task.step)
            observation, reward, terminated, _, terms = env.step(action)
            compare("dynamics", env.state, machine[state][:, 0])
            compare("observe", observation, machine[task.observation][:, 0])
            compare(
                "reward", [reward, *terms.values()], np.append(machine[task.reward][0, 0], machine[task.terms][:, 0])
            )
            compare("terminated", terminated, machine[task.terminated][:1, 0] != 0)
            if terminated or not np.isfinite(env.state).all():
                break
    if any(misses["initial_state"]):
        raise Unsupported(f"{type(env).__name__}.initial_state differs for the same seed. Draw only from its `rng`")
    for method in ("dynamics", "observe", "reward", "terminated"):
        if np.mean(misses[method]) > allowed:
            raise Unsupported(
                f"{type(env).__name__}.{method} gives other results when compiled. "
                "Let it depend only on its arguments, on constants and on self.random"
            )
