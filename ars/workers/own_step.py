"""The engines that call an environment's own `step`: gym for a single one, and vector for a vector environment."""

from __future__ import annotations

from ars.engines.base import Engine
from ars.engines.loop import LoopEngine
from ars.engines.selection import GYM, VECTOR, EngineChoice
from ars.envs.contract import GymSimulator, is_vector
from ars.envs.divergence import watching_for_divergence
from ars.envs.terms import step_with_terms
from ars.policy.spaces import Space
from ars.rollout.jobs import STOCK_TERMS
from ars.rollout.measures import Measures
from ars.workers.instance import Instance
from ars.workers.spec import WorkerSpec


def own_engine(instance: Instance, spec: WorkerSpec, observations: Space) -> tuple[Engine, EngineChoice]:
    env, on_reset = instance.env, instance.watch.after_reset
    wants_stock_terms = bool(set(STOCK_TERMS) & {*Measures(spec.log_info).named, *spec.term_keys})
    if not is_vector(env):
        simulator = GymSimulator(env, on_reset)
        if wants_stock_terms:
            simulator.step = step_with_terms(env) or simulator.step
        watched = watching_for_divergence(simulator, env)
        return LoopEngine(watched, observations, spec.log_info, spec.shaping), EngineChoice(GYM, "")
    from ars.engines.vector.engine import VectorEngine
    from ars.envs.slots import VectorSlots

    slots = VectorSlots(env, wants_stock_terms, on_reset)
    seeding = "a seed for each slot" if slots.seeds_each else "one seed for all slots, so a pair starts from two states"
    reason = f"{type(getattr(env, 'unwrapped', env)).__name__}, with {seeding}"
    return VectorEngine(slots, spec.log_info, spec.shaping), EngineChoice(VECTOR, reason, slots.count)
