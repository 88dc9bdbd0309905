"""The start-up check: single steps from the installed simulator's own states.

Whole episodes drift apart, as any two roundings of a chaotic system do. And now and then a step falls on the other
side of a contact's edge, so the verdict is on a quantile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ars.arrays import Floats
from ars.compiler.native import Native
from ars.engines.base import Unsupported
from ars.engines.twin.task import TracedTask
from ars.envs.contract import read_spaces
from ars.policy import spaces
from ars.policy.actions import ActionMap

_SEEDS, _STEPS = (1, 2, 3), 40
_QUANTILE = 0.8
TOLERANCES = {"single": 1e-3, "double": 1e-5}


class Errors(NamedTuple):
    """The largest difference at each step. Observations and rewards are relative where they are above 1."""

    first_observation: Floats  # For each episode.
    observation: Floats
    reward: Floats  # With those of its terms that are in `info`.
    ending: Floats
    state: Floats


def check(task: TracedTask, env: Any) -> None:
    """Raise `Unsupported` unless the task steps as `env` does under random actions."""
    actions, rng = ActionMap(read_spaces(env)[1]), np.random.default_rng(0)
    decode = actions.decoder()
    errors = step_errors(task, env, _SEEDS, _STEPS, lambda _: decode(0.7 * rng.standard_normal(actions.outputs)))
    for name in ("first_observation", "observation", "reward", "ending"):
        error = np.quantile(np.nan_to_num(getattr(errors, name), nan=np.inf), _QUANTILE, method="higher")
        if error > TOLERANCES[task.program.real.value]:
            what = name.replace("_", " ")
            raise Unsupported(f"it does not match the installed environment (the {what} differs by {error:.1g})")


def step_errors(task: TracedTask, env: Any, seeds: Iterable[int], steps: int, act: Callable[[Any], Any]) -> Errors:
    """Play episodes of `env`, and take each of their steps in the twin too."""
    machine, flatten = Native(task.program), spaces.flattener(read_spaces(env)[0])
    firsts, rows = [], []
    for seed in seeds:
        machine[task.start][...], machine[task.starting][...] = task.task.starts(np.array([seed])).T, -1
        machine.run(task.reset)
        observation, _ = env.reset(seed=seed)
        firsts.append(_difference(flatten(observation), machine[task.observation][:, 0]))
        state = task.task.state_of(env)
        for _ in range(steps):
            for slots, values in state:
                machine[slots][...] = values[:, None]
            action = act(observation)
            machine[task.action][...] = np.ravel(action)[:, None]
            machine.run(task.step)
            observation, reward, terminated, truncated, info = env.step(action)
            terms = [(reward, machine[task.reward][0, 0])]
            terms += [
                (info[n], v) for n, v in zip(task.term_names, machine[task.terms][:, 0], strict=True) if n in info
            ]
            state = task.task.state_of(env)
            rows.append(
                (
                    _difference(flatten(observation), machine[task.observation][:, 0]),
                    _difference(*np.array(terms, float).T),
                    bool(terminated) != bool(machine[task.terminated][0, 0]),
                    max(np.abs(values - machine[slots][:, 0]).max(initial=0) for slots, values in state),
                )
            )
            if terminated or truncated:
                break
    return Errors(np.array(firsts), *np.array(rows, float).T)


def _difference(expected: Any, found: Any) -> float:
    if np.size(expected) != np.size(found):
        return np.inf
    return float(np.max(np.abs(np.float64(expected) - found) / np.maximum(1.0, np.abs(expected))))
