"""Our own Gymnasium environments, named as `ars:Id`. Importing this package imports no simulator, nor Gymnasium."""

from __future__ import annotations

import sys
from typing import Any

# Each id's entry point and step limit.
TASKS = {
    "ContinuousCartPole-v0": ("ars.tasks.continuous_cartpole:ContinuousCartPoleEnv", 100),
    "MuscleRun-v0": ("ars.tasks.muscle_run:MuscleRunEnv", 1000),
}
WALKING = "Walking"  # What the presets call the task of a robot's file.


def register() -> None:
    """Add the ids to Gymnasium's registry, unless they are there."""
    import gymnasium

    for env_id, (entry_point, step_limit) in TASKS.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(env_id, entry_point, max_episode_steps=step_limit)


def register_with_gymnasium() -> None:
    """Register now if Gymnasium is loaded, and otherwise as soon as it is.

    `gymnasium.make("ars:Id")` only imports `ars`, which does nothing if the program imported it first.
    """
    if hasattr(sys.modules.get("gymnasium"), "register"):
        register()
    else:
        sys.meta_path.insert(0, _GymnasiumWatcher())


class _GymnasiumWatcher:
    """An import finder that leaves the finding to the others, and calls `register` once Gymnasium has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "gymnasium":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _GymnasiumWatcher))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            if module.__name__ == name:  # A zip file's loader serves other modules too.
                register()

        spec.loader.exec_module = execute_and_register
        return spec
