"""The settings that every algorithm shares."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.common.errors import InputError
from ars.common.limits import (
    MAX_EPISODE_LENGTH,
    MAX_EPISODES_PER_BATCH,
    MAX_HISTORY,
    MAX_SLOTS,
    MAX_STARTS,
    MAX_WORKERS,
)
from ars.common.options import Options, option, read_items, read_text
from ars.config.algorithm_choice import AUTO, read_algorithm
from ars.engines.selection import ENGINE_CHOICES
from ars.envs.shaping import SHAPINGS
from ars.envs.wrappers import read_wrappers
from ars.policy.actions import MAPPINGS
from ars.policy.controller import is_controller
from ars.policy.core import Policy
from ars.policy.network import ACTIVATIONS
from ars.policy.statistics import read_path, read_path_or_numbers
from ars.tasks.versions import LATEST
from ars.workers.streams import MOST_SEED

DEFAULT_ENV = "HalfCheetahBulletEnv-v0"
DEFAULT_ITERATIONS = 1000
DEFAULT_PATIENCE = 0.3
AGGREGATES = ("mean", "median", "min", "max")  # Each is NumPy's function of that name.
BUDGETS = ("iterations", "timesteps", "minutes", "target", "patience")
TRACKERS = ("mlflow", "wandb")

RUN, BUDGET, TASK, POLICY = "run", "budget", "environment", "policy"
LEARNING, EVALUATION, WORKERS = "learning", "evaluation", "workers"
_STATISTIC: dict[str, Any] = {"group": POLICY, "metavar": "FILE", "read": read_path_or_numbers, "fixed": True}


def _read_env(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value  # `find_env` checks the rest.


def _read_policy(value: Any) -> Any:
    return value if is_controller(value) else read_text(value)


def _read_controller(value: Any) -> Any:
    if isinstance(value, str) or (is_controller(value) and not isinstance(value, Policy)):
        return value
    raise ValueError("file.py:Class, or an object with a parameter_count, reset(params) and act(observation)")


def _read_shaping(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and value in SHAPINGS):
        return value
    raise ValueError(f"one of {', '.join(SHAPINGS)}, or a function")


def _read_callbacks(value: Any) -> tuple[Any, ...]:
    callbacks = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    for callback in callbacks:
        if not _takes(callback, 2):
            raise ValueError("a function of (row, trainer), or a list of them")
    return callbacks


def _read_trackers(value: Any) -> tuple[str, ...]:
    names = [name for item in read_items(value) for name in read_items(item)]
    if not all(name in TRACKERS for name in names):
        raise ValueError(f"{', '.join(TRACKERS)} or none")
    return tuple(dict.fromkeys(names))


def _read_adapted(value: Any) -> tuple[str, ...]:
    names = [name for item in read_items(value) for name in read_items(item)]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("auto, none, or names of settings such as noise,step_size")
    return tuple(dict.fromkeys(name.replace("-", "_") for name in names))


def _read_aggregate(value: Any) -> Any:
    if _takes(value, 1) or (isinstance(value, str) and value in AGGREGATES):
        return value
    raise ValueError(f"one of {', '.join(AGGREGATES)}, or a function of an array of returns")


def _takes(function: Any, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Compiled code may have no signature.
        pass
    return True


@dataclass(frozen=True)
class Settings(Options):
    algo: str = option(
        "ars",
        f"The algorithm: {', '.join(ALGORITHMS)}, your own as file.py:Class, or {AUTO} to choose it and the network.",
        group=RUN,
        metavar="NAME",
        read=read_algorithm,
        fixed=True,
    )
    preset: str = option(
        "auto",
        "Starting values for the other settings: fitted to this environment, the paper's, none, or another task's.",
        group=RUN,
        metavar="auto|paper|none|ID",
        fixed=True,
    )
    logdir: str | None = option(None, "The run folder (default: a new one under runs/).", group=RUN, metavar="DIR")
    name: str | None = option(None, "A label for plots and tables.", group=RUN, metavar="TEXT")
    seed: int | None = option(
        None, "Fixes every random number in the run (default: one is drawn).", group=RUN, least=0, most=MOST_SEED
    )
    policy: Any | None = option(
        None,
        "Start from this policy, with its network and statistics, and skip the preset's curricula.",
        group=RUN,
        metavar="FILE",
        read=_read_policy,
        fixed=True,
    )
    snapshot_every: int | None = option(
        None, "Keep a numbered copy of the policy every so many iterations.", group=RUN, least=1
    )
    quiet: bool = option(False, "Show no progress.", group=RUN)
    render: bool = option(False, "Show evaluation episodes in a window.", group=RUN)
    movie: bool = option(False, "Record evaluation episodes in the run folder's videos/.", group=RUN)
    tensorboard: bool = option(False, "Also log to the run folder's tensorboard/.", group=RUN)
    track: tuple[str, ...] = option(
        (),
        "Also log to this experiment tracker. May be repeated.",
        group=RUN,
        metavar="mlflow|wandb",
        read=_read_trackers,
    )
    callback: Any = option(
        (),
        "A function of (row, trainer) to call after each iteration, or a list of them.",
        group=RUN,
        read=_read_callbacks,
        python_only=True,
    )

    iterations: int | None = option(None, "Stop after this many updates in all.", group=BUDGET, least=1)
    timesteps: int | None = option(None, "Stop after this many training steps in all.", group=BUDGET, least=1)
    minutes: float | None = option(None, "Stop after this much training time in all.", group=BUDGET, above=0)
    target: float | None = option(None, "Stop when fresh episodes confirm this mean return.", group=BUDGET)
    patience: float | None = option(
        None,
        "Stop when this share of the search's steps has gone by with no progress "
        f"(default: {DEFAULT_PATIENCE} where a search that tunes itself has no other budget).",
        group=BUDGET,
        above=0,
        most=0.7,
    )
    target_smoothing: float = option(
        0.0,
        "Confirm --target only once a moving average of evaluations reaches it. The past has this weight.",
        group=BUDGET,
        least=0,
        most=0.999,
    )

    env: Any | None = option(
        None,
        "A Gymnasium id, module:Id, module:callable, file.py:Class, or a legged robot's MJCF or URDF file.",
        group=TASK,
        metavar="ENV",
        read=_read_env,
    )
    env_kwargs: dict[str, Any] = option({}, "Arguments for the environment.", group=TASK)
    wrapper: tuple[Any, ...] | None = option(
        None,
        "Wrap the environment in module:Class, file.py:Class or module:Class(ARGUMENTS). May be repeated.",
        group=TASK,
        metavar="NAME",
        read=read_wrappers,
    )
    num_envs: int | None = option(
        None,
        "Build a vector environment of this many slots, each for one episode.",
        group=TASK,
        least=1,
        most=MAX_SLOTS,
    )
    fresh_env: bool | None = option(
        None, "Build the environment anew for each episode (default: where state leaks through its reset).", group=TASK
    )
    episode_length: int | None = option(
        None,
        "The step cap, in evaluation too (default: the environment's, else 1,000).",
        group=TASK,
        least=1,
        most=MAX_EPISODE_LENGTH,
    )
    task_version: int | None = option(
        None,
        "The version of a robot's task (default: the latest, or the one that the policy was trained on).",
        group=TASK,
        least=1,
        most=LATEST,
        fixed=True,
    )
    engine: str = option(
        "auto",
        "What plays the episodes: the fastest engine that passes its check, any but gym, the compiled twin, "
        "PyBullet in batched calls, the environment's own step, or a vector environment's.",
        group=TASK,
        choices=ENGINE_CHOICES,
    )
    precision: str | None = option(
        None, "The twin's arithmetic (default: single for a robot).", group=TASK, choices=("single", "double")
    )
    log_info: tuple[str, ...] = option(
        (),
        "Report this value from `info`: its mean over all steps, or each episode's mean, sum, last or max, averaged. "
        "* and ? are wildcards. May be repeated.",
        group=TASK,
        metavar="KEY[:REDUCER]",
    )

    hidden: tuple[int, ...] = option(
        (),
        "An MLP's hidden layers, such as 64,64; none is linear.",
        group=POLICY,
        metavar="SIZES",
        fixed=True,
    )
    activation: str = option("tanh", "The MLP's activation.", group=POLICY, choices=tuple(ACTIVATIONS))
    bias: bool | None = option(None, "Give each layer a bias (default: only in an MLP).", group=POLICY, fixed=True)
    history: int = option(
        1, "The policy sees this many of the last observations.", group=POLICY, least=1, most=MAX_HISTORY, fixed=True
    )
    recurrent: int = option(0, "Give the policy this many recurrent units.", group=POLICY, least=0, fixed=True)
    action_filter: float = option(
        0.0, "Smooth the actions: the previous one has this weight.", group=POLICY, least=0, most=0.999
    )
    controller: Any | None = option(
        None,
        "Your own policy in a network's place, as file.py:Class.",
        group=POLICY,
        metavar="CLASS",
        read=_read_controller,
    )
    action_mapping: str = option(
        "scale",
        "Map outputs in -1..1 onto a Box's bounds, only clip them to it, or squash them onto it.",
        group=POLICY,
        choices=MAPPINGS,
    )
    action_bins: int | None = option(
        None, "Pick each Box action from this many evenly spaced values.", group=POLICY, least=2, fixed=True
    )
    normalize: bool = option(
        True,
        "Learn the observations' mean and standard deviation (0 gives ARS V1, and says that a bare matrix had none).",
        group=POLICY,
    )
    variance_floor: float = option(
        0.0,
        "The least variance to divide by. With 0, constant inputs are switched off.",
        group=POLICY,
        least=0,
    )
    obs_clip: float | None = option(None, "Clip normalized observations to this size.", group=POLICY, above=0)
    obs_mean: Any | None = option(None, "The observations' mean, as text or .npy, for bare weights.", **_STATISTIC)
    obs_std: Any | None = option(None, "Their standard deviation, with --obs-mean.", **_STATISTIC)
    obs_var: Any | None = option(None, "Their variance, in place of --obs-std.", **_STATISTIC)
    estimate_statistics: bool = option(
        False,
        "Guess a bare matrix's lost statistics from 32 episodes. It may then score far lower.",
        group=POLICY,
        fixed=True,
    )
    vecnormalize: Any | None = option(
        None, "An sb3 model's statistics (default: the file beside it).", **_STATISTIC | {"read": read_path}
    )

    starts: int = option(
        1,
        "Begin this many searches, and drop the worse half after each round.",
        group=LEARNING,
        least=1,
        most=MAX_STARTS,
        fixed=True,
        curriculum=True,
    )
    round_timesteps: int = option(1_000_000, "The training steps of each search in a round.", group=LEARNING, least=1)
    adapt: tuple[str, ...] = option(
        ("auto",),
        "With --policy, the settings that are lowered to keep its score; auto is the noise, the step and normalize, "
        "unless given. With none, no loss is undone either.",
        group=LEARNING,
        metavar="NAME,...",
        read=_read_adapted,
    )
    episodes_per_direction: int = option(1, "The episodes that score each candidate.", group=LEARNING, least=1)
    aggregate: Any = option(
        "mean",
        f"What makes one score of those episodes' returns: {', '.join(AGGREGATES)}, or in Python a function.",
        group=LEARNING,
        metavar="NAME",
        read=_read_aggregate,
    )
    reset_seed: str = option(
        "pair",
        "What starts from the same state: nothing, both signs of a direction, or a whole iteration.",
        group=LEARNING,
        choices=("episode", "pair", "iteration"),
    )
    shift: float = option(0.0, "Take this bonus off each step's learning reward.", group=LEARNING)
    clip_reward: float | None = option(
        None, "Then clip each step's learning reward to this size.", group=LEARNING, above=0
    )
    shaping: Any | None = option(
        None,
        f"Learn from a shaped reward: {', '.join(SHAPINGS)}, or in Python a function of "
        "(observation, action, reward, info).",
        group=LEARNING,
        metavar="NAME",
        read=_read_shaping,
    )
    horizon_start: int | None = option(
        None, "Cut training episodes to this many steps at first.", group=LEARNING, least=1, curriculum=True
    )
    horizon_timesteps: int = option(
        1_000_000, "The training steps over which they grow to full length.", group=LEARNING, least=1
    )
    reward_weights: dict[str, float] = option(
        {},
        "Weights on the learning reward's terms: alive, progress, cost, traced_alive, traced_cost, or keys of `info`.",
        group=LEARNING,
        metavar="TERM=X,...",
        curriculum=True,
    )
    fade_timesteps: int | None = option(
        1_000_000,
        "The training steps over which those weights fade to 1; none keeps them.",
        group=LEARNING,
        least=1,
    )

    eval_every: int = option(
        10, "Evaluate every so many iterations; 0 leaves only the closing one.", group=EVALUATION, least=0
    )
    eval_timesteps: int | None = option(
        None, "Also evaluate whenever this many more training steps have passed.", group=EVALUATION, least=1
    )
    eval_episodes: int = option(
        10, "Episodes in an evaluation.", group=EVALUATION, least=1, most=MAX_EPISODES_PER_BATCH
    )
    closing_episodes: int | None = option(
        None,
        "Episodes in the closing evaluation (default: as many as their spread needs).",
        group=EVALUATION,
        least=1,
        most=MAX_EPISODES_PER_BATCH,
    )
    eval_engine: str | None = option(
        None, "The engine for evaluations (default: the one that trains).", group=EVALUATION, choices=ENGINE_CHOICES
    )
    eval_env_kwargs: dict[str, Any] = option({}, "Overrides --env-kwargs in evaluation.", group=EVALUATION)

    workers: int | None = option(
        None,
        "Worker processes (default: the usable cores); 0 runs in this process, for debugging.",
        group=WORKERS,
        least=0,
        most=MAX_WORKERS,
    )
    episode_timeout: float | None = option(
        None, "Replace a worker that spends this many seconds on one episode.", group=WORKERS, above=0
    )
    recycle_every: int | None = option(None, "Replace each worker after this many episodes.", group=WORKERS, least=1)
    worker_memory: float | None = option(
        None,
        "Replace a worker that grows past this many MB (default: its share of 80% of the memory).",
        group=WORKERS,
        above=0,
    )
    ray_address: str | None = option(
        None, "Run the workers on the Ray cluster at this address; local starts one.", group=WORKERS, metavar="ADDRESS"
    )
    on_failure: str = option(
        "stop",
        "When an episode fails three times: stop the run, or score it as the batch's worst.",
        group=WORKERS,
        choices=("stop", "worst"),
    )

    def check(self) -> None:
        if self.workers == 0 and (self.episode_timeout or self.worker_memory):
            raise InputError(
                "--episode-timeout and --worker-memory need a process to replace, and --workers 0 has none. "
                "Use --workers 1."
            )
        if self.workers == 0 and self.ray_address:
            raise InputError("--workers 0 runs in this process, and --ray-address on a cluster. Keep one.")
        if self.target is not None and not (self.eval_every or self.eval_timesteps):
            raise InputError("--target is tested at each evaluation, so --eval-every must be at least 1.")
