"""`ars.maximize`: the searches and the pool, on a function of an array in place of an environment."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ars.algorithms import ALGORITHMS
from ars.algorithms.base import Algorithm
from ars.algorithms.point import Point
from ars.algorithms.search import Search
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError, Terminated, did_you_mean
from ars.common.files import is_json, to_json, user_path
from ars.common.limits import MAX_BATCH_BYTES
from ars.common.messages import note
from ars.common.options import Option, Setting, settings_of
from ars.common.signals import sigterm_as_exception
from ars.config.algorithm_choice import AlgorithmLike, class_of, find_algorithm, label_of
from ars.config.plan import Plan, checked_values, refuse_oversized
from ars.config.resolve import function_plan, with_algorithm
from ars.config.signatures import showing_settings
from ars.envs.user_files import differences, of_function
from ars.runs.metrics import Row
from ars.runs.search_folder import SearchFolder
from ars.training.maximizing import Maximizer

_SEARCHES = tuple(name for name, kind in ALGORITHMS.items() if kind.black_box)
_WORKER_SETTINGS = ("workers", "episode_timeout", "recycle_every", "worker_memory", "ray_address")
_RUN_SETTINGS = ("iterations", "minutes", "target", "seed", "logdir", "on_failure", *_WORKER_SETTINGS)
_NEEDS_EPISODES = ("action_noise", "min_timesteps")
_VECTORIZED = Setting("vectorized", False, "bool", False, Option(""))


@dataclass(frozen=True, eq=False, repr=False)
class Maximum:
    """What `maximize` returns."""

    x: Floats  # The best of the points that the search moved to, in the shape of x0.
    value: float  # The function's value there.
    history: list[Row]  # One flat dict for each iteration.

    def __repr__(self) -> str:
        return f"<Maximum {self.value:.6g} after {len(self.history):,} iterations>"


@showing_settings(_RUN_SETTINGS, algorithms=_SEARCHES, without=_NEEDS_EPISODES)
def maximize(
    f: Callable[[Floats], Any],
    x0: ArrayLike,
    algo: AlgorithmLike = "ars",
    *,
    vectorized: bool = False,
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    **settings: Any,
) -> Maximum:
    """Search from `x0` for the array at which `f` is largest. The result has `x`, `value` and `history`.

    `algo` is ars, es, pgpe, nes or cma, or an instance such as `ars.CMA(noise=1)`. `f` is called in worker processes,
    never outside `bounds`, and one call counts as an episode. If `vectorized`, it scores an array of candidates: the
    whole batch in this process, or with `workers`, a share in each. With `logdir`, the same call continues a search.
    If the search is interrupted or fails, the exception's `result` attribute holds what was reached.
    """
    if not callable(f):
        raise InputError(f"maximize needs a function, not {f!r:.80}.")
    chosen, vectorized = _chosen(algo, settings), _VECTORIZED.checked(vectorized)
    if vectorized and all(chosen.get(name) is None for name in _WORKER_SETTINGS):
        chosen["workers"] = 0
    plan = function_plan(chosen)
    refuse_oversized(plan)
    search = Search(plan.algorithm, x0, seed=plan.settings.seed, bounds=bounds)
    _refuse_large_batch(plan.algorithm, search._point, vectorized)
    with ExitStack() as resources, sigterm_as_exception():
        folder = earlier = None
        if plan.settings.logdir is not None:
            folder = resources.enter_context(closing(SearchFolder(user_path(plan.settings.logdir, "logdir"))))
            if (earlier := folder.earlier()) and chosen.get("seed") is None:
                search = Search(plan.algorithm, x0, seed=earlier[0].get("seed"), bounds=bounds)
            identity = _identity(plan, search)
            if earlier:
                _refuse_another_search(folder, earlier[0], identity)
        if chosen.get("seed") is None:
            note(f"seed {search.seed}")
        maximizer = resources.enter_context(closing(Maximizer(f, search, plan.settings, vectorized)))
        try:
            if folder is not None:
                checksums = of_function(f)
                if earlier:
                    maximizer.restore(earlier[1], folder, bool(differences(earlier[0].get("checksums", {}), checksums)))
                maximizer.history = folder.begin(identity | {"checksums": checksums}, search.iteration)
            maximizer.run(folder)
        except (KeyboardInterrupt, Terminated, RunError) as stop:
            vars(stop)["result"] = _result(maximizer)
            raise
    return _result(maximizer)


def _result(maximizer: Maximizer) -> Maximum:
    return Maximum(maximizer.reached.best, maximizer.reached.best_value, maximizer.history)


def _chosen(algo: AlgorithmLike, keywords: dict[str, Any]) -> dict[str, Any]:
    is_name = algo is None or (isinstance(algo, str) and ":" not in algo)
    if (is_name and algo not in _SEARCHES) or not (kind := class_of(name := find_algorithm(algo))).black_box:
        raise InputError(f"maximize's algo must be one of {', '.join(_SEARCHES)} or your own, not {algo!r:.80}.")
    needs_episodes = _NEEDS_EPISODES if hasattr(kind, "name") and kind.name in _SEARCHES else ()
    known = [*_RUN_SETTINGS, *(own for own in settings_of(kind) if own not in needs_episodes)]
    for keyword in keywords:
        if keyword not in known:
            hint = did_you_mean(keyword, known) or f" It takes {', '.join(known)}."
            raise InputError(f"maximize with algo={label_of(name)!r} has no setting {keyword!r}.{hint}")
    return checked_values(with_algorithm(keywords, algo) | {"algo": name}, name)


def _refuse_large_batch(algorithm: Algorithm, point: Point, vectorized: bool) -> None:
    # Unless they go in one array, large candidates travel as seeds.
    size = 8 * algorithm.batch_size() * (point.params.size if vectorized else min(point.params.size, 1024))
    if size > MAX_BATCH_BYTES:
        raise InputError(
            f"a batch would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
            f"Lower directions{', or leave vectorized out' * vectorized}."
        )


def _identity(plan: Plan, search: Search) -> dict[str, Any]:
    """What must stay the same for a search to go on."""
    point = search._point
    own = {name: value if is_json(value) else None for name, value in plan.algorithm.values().items()}
    return {"algo": label_of(plan.settings.algo), "seed": search.seed, **json.loads(to_json(own))} | {
        "x0's shape": list(point.shape),
        "x0's checksum": _checksum(point.params),
        "bounds' checksum": point.bounds and _checksum(point.bounds),
    }


def _checksum(numbers: Any) -> str:
    return hashlib.sha256(np.asarray(numbers, "<f8").tobytes()).hexdigest()[:16]


def _refuse_another_search(folder: SearchFolder, earlier: dict[str, Any], identity: dict[str, Any]) -> None:
    for name, value in identity.items():
        if earlier.get(name, value) != value:
            raise InputError(
                f"{folder.path} holds another search: its {name} is {earlier[name]}, and this one's is {value}. "
                "Repeat its call to go on, or give a new logdir."
            )
