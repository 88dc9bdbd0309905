"""`ars.load`: a policy from a file or a run folder."""

from __future__ import annotations

import os
from typing import Any

from ars.common.errors import InputError
from ars.config.settings import Settings
from ars.envs.naming import EnvLike
from ars.policy.core import Policy
from ars.policy.reading import FlatVector, needs_statistics
from ars.runs.loading import open_to_play, own_spec, playable, single_worker, with_env_name, with_trusted_env


def load(
    path: str | os.PathLike[str],
    env: EnvLike | None = None,
    *,
    best: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    hidden: Any = (),
    activation: str = "tanh",
    bias: bool | None = None,
    obs_mean: Any = None,
    obs_std: Any = None,
    obs_var: Any = None,
    vecnormalize: str | os.PathLike[str] | None = None,
    normalize: bool = True,
    estimate_statistics: bool = False,
    controller: Any = None,
) -> Policy:
    """Read a policy from a file, or from a run folder (`best` picks its best one).

    Another tool's file needs `env`, which gives it its spaces.
    A flat vector also needs its network: `hidden`, `activation` and `bias`. Weights that were saved apart from
    their statistics take `obs_mean` with `obs_std` or `obs_var` (files or arrays), or sb3's `vecnormalize` file,
    or `normalize=False` if they act on raw observations, or `estimate_statistics=True` to have them guessed.
    A file with a controller's parameters takes its code as `controller`.
    """
    settings = Settings(
        env_kwargs=env_kwargs or {},
        hidden=hidden,
        activation=activation,
        bias=bias,
        obs_mean=obs_mean,
        obs_std=obs_std,
        obs_var=obs_var,
        vecnormalize=vecnormalize,
        normalize=normalize,
        estimate_statistics=estimate_statistics,
        controller=controller,
    )
    opened = open_to_play(path, best, settings)
    if env is not None:
        spec = own_spec(opened, env, settings)
        with single_worker(spec) as workers:
            return with_trusted_env(with_env_name(playable(opened, workers, settings), spec), spec)
    if settings.env_kwargs:
        raise InputError("env_kwargs belongs to an environment. Pass env= as well.")
    if isinstance(opened, FlatVector):
        raise InputError(f"{path} is a bare vector, whose shape depends on the environment. Pass env= as well.")
    if needs_statistics(opened):
        raise InputError("statistics are estimated from episodes. Pass env= as well.")
    return opened
