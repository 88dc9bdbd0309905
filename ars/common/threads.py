"""One BLAS thread everywhere: more would fight the workers for cores and change the last bits."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
} | {"VECLIB_MAXIMUM_THREADS": "1"}


@cache
def _controller() -> Any:
    import numpy  # noqa: F401  The controller sees only the libraries that are already loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def single_threaded() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1)
