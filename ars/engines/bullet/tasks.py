"""The modelled tasks, by Gymnasium entry point."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ars.engines.bullet.pendulums import DoublePendulumTask, PendulumTask, SwingupTask
from ars.engines.bullet.reacher import ReacherTask
from ars.engines.bullet.walker import WalkerRules, WalkerTask
from ars.engines.loop import Steppable

WALKERS = {
    "Hopper": WalkerRules(min_height=0.8, max_pitch=1.0),
    "Walker2D": WalkerRules(min_height=0.8, max_pitch=1.0),
    "HalfCheetah": WalkerRules(max_pitch=1.0, off_floor=("fshin", "fthigh", "bshin", "bthigh"), ends_on_fall=False),
    "Ant": WalkerRules(min_height=0.26),
    "Humanoid": WalkerRules(min_height=0.78, alive_bonus=2.0, nominal_height=0.8, motor_table=True, needs_rebuild=True),
}


def _entry_point(family: str, name: str) -> str:
    return f"pybullet_envs_gymnasium.gym_{family}_envs:{name}BulletEnv"


# Each makes a simulator from an environment that has been reset once.
TASKS: dict[str, Callable[[Any], Steppable]] = {
    **{_entry_point("locomotion", name): partial(WalkerTask, rules) for name, rules in WALKERS.items()},
    _entry_point("pendulum", "InvertedPendulum"): PendulumTask,
    _entry_point("pendulum", "InvertedPendulumSwingup"): SwingupTask,
    _entry_point("pendulum", "InvertedDoublePendulum"): DoublePendulumTask,
    _entry_point("manipulator", "Reacher"): ReacherTask,
}


def rewinds_exactly(env: Any) -> bool:
    """Whether it is a stock task whose saved state, as `envs/bullet_contacts.py` leaves it, restores everything."""
    entry_point = f"{type(env).__module__}:{type(env).__qualname__}"
    rebuilt = [_entry_point("locomotion", name) for name, rules in WALKERS.items() if rules.needs_rebuild]
    return entry_point in TASKS and entry_point not in rebuilt
