"""One BLAS thread everywhere: more would fight the workers for cores and change the last bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
} | {"VECLIB_MAXIMUM_THREADS": "1"}


@cache
def _libraries() -> list[Any]:
    import numpy  # noqa: F401  The controller sees only the libraries that are already loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_threaded() -> Iterator[None]:
    # Not threadpoolctl's `limit`, which describes every library anew on each call.
    threaded = [(library, count) for library in _libraries() if (count := library.num_threads) != 1]
    try:
        for library, _ in threaded:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in threaded:
            library.set_num_threads(count)
