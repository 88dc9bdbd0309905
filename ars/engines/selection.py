"""Choosing the fastest engine that is seen to match an environment."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from ars.engines.base import Engine, Unsupported
from ars.engines.verify import verify
from ars.envs.building import BuiltEnv
from ars.errors import install_hint

GENERIC = "gym"

# Each is a package beside this file with `models(entry_point)` and `build(env)`, and its extra if any.
FAST_ENGINES = {"bullet": None, "mujoco": "mujoco", "classic": "fast"}


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str


def fast_engine(built: BuiltEnv) -> tuple[Engine, Choice]:
    """The verified engine for a stock environment. `Unsupported` says why there is none."""
    if built.entry_point is None:
        raise Unsupported("the environment is built by your own code")
    for name, extra in FAST_ENGINES.items():
        package = importlib.import_module(f"ars.engines.{name}")
        if not package.models(built.entry_point):
            continue
        if built.env is not built.env.unwrapped:
            raise Unsupported(f"the environment has a wrapper, {type(built.env).__name__}")
        if built.env.render_mode is not None:
            raise Unsupported("the environment has a render_mode")
        try:
            if extra:
                importlib.import_module("numba")
        except ImportError:
            raise Unsupported(f"the faster {name} engine needs numba: {install_hint(extra or name)}") from None
        try:
            engine: Engine = package.build(built.env)
            verify(engine, built.env)
        except Unsupported as reason:
            raise Unsupported(f"the {name} engine is not used, since {reason}") from None
        except Exception as error:  # A new release of the simulator must not stop training.
            raise Unsupported(f"the {name} engine failed to start ({type(error).__name__}: {error})") from None
        return engine, Choice(name, "checked against the environment's own step")
    raise Unsupported("no faster engine models this environment")
