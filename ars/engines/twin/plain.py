"""An environment as the twin sees it. These methods run as they are in an audit, and are interpreted to compile it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ars.engines.base import Unsupported
from ars.engines.loop import LoopEngine
from ars.envs import contract
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.divergence import watching_for_divergence
from ars.envs.naming import is_simulator
from ars.envs.terms import step_with_terms
from ars.envs.wrappers import without_checkers
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.rollout.jobs import STOCK_TERMS
from ars.rollout.measures import Measures, is_numeric


class PlainTask:
    def __init__(self, env: Any, info_keys: Sequence[str] = (), term_keys: Sequence[str] = ()) -> None:
        """`info_keys` are as in --log-info, and `term_keys` are those that the learning reward may weight."""
        env = without_checkers(env)
        self.env, self.core = env, getattr(env, "unwrapped", env)
        self.measures, self.term_keys = Measures(info_keys), tuple(term_keys)
        self.observations, actions = read_spaces(env)
        self.actions, self.flatten = ActionMap(actions), spaces.flattener(self.observations)
        self.left_out: str = self.core._lighten() if is_simulator(self.core) else ""
        self.simulator = GymSimulator(env)
        if set(STOCK_TERMS) & {*self.measures.named, *term_keys}:
            self.simulator.step = step_with_terms(env) or self.simulator.step
        self.watched = watching_for_divergence(self.simulator, env)
        self.engine = LoopEngine(self.watched, self.observations, info_keys)  # For episodes that trip a guard.

    def warm_up(self) -> None:
        """Whatever the environment makes on first use is then there already, and is a constant."""
        try:
            self.simulator.reset(0)
            with np.errstate(all="ignore"):
                self.simulator.step(self.actions.decoder()(np.zeros(self.actions.outputs)))
            self.simulator.reset(0)
        except Exception as error:  # Training meets it again, and reports it in full.
            raise Unsupported(f"its first reset or step raises {type(error).__name__}") from None

    def reset(self, seed: int) -> Any:
        return self.flatten(self.simulator.reset(seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        return self.outcome(self.simulator.step(action))

    def outcome(self, result: Any) -> tuple[Any, float, bool, bool, Any]:
        """The flat observation, the reward, whether it is terminated, whether it has ended at all, and `info`."""
        observation, reward, terminated, done, info = contract.read_odd_step(result)
        return self.flatten(observation), reward, terminated, done, info

    def terms(self, info: Any, logged: Sequence[str]) -> list[float]:
        """Those that can be weighted, and then those that are logged, which are NaN where they are absent."""
        values = [contract.info_number(info, key, 0.0) for key in self.term_keys]
        for key in logged:
            counts = key in self.measures.named or (key in info and is_numeric(info[key], 0))
            values.append(contract.info_number(info, key, math.nan) if counts else math.nan)
        return values
