"""Choosing a back end for a pool."""

import traceback

from ars.common.errors import InputError
from ars.pool.handler import HandlerHost
from ars.pool.machine import usable_cores, usable_memory
from ars.pool.protocol import Builder
from ars.pool.scheduler import Limits, Pool
from ars.pool.serial import SerialBackend


def worker_count(workers: int | None) -> int:
    return usable_cores() if workers is None else workers


def open_pool(
    builder: Builder,
    workers: int | None,
    limits: Limits | None = None,
    ray_address: str | None = None,
    hash_seed: int = 0,
) -> Pool:
    """A pool whose workers are all ready. Zero workers means this process, and None every usable core."""
    _refuse_if_imported_by_a_worker()
    limits = limits or Limits()
    if ray_address:
        from ars.pool.ray_backend import RayBackend

        cluster = RayBackend(ray_address, workers)
        return Pool(cluster, cluster.size, builder, limits, cluster.memory)
    count = worker_count(workers)
    if not count:
        return Pool(SerialBackend(), 1, builder, limits, usable_memory())
    try:
        from ars.pool.pipes import PipeBackend
    except ModuleNotFoundError as error:
        raise InputError(f"worker processes need a POSIX system ({error}). Use --workers 0.") from None
    return Pool(PipeBackend(count, hash_seed), count, builder, limits, usable_memory())


def _refuse_if_imported_by_a_worker() -> None:
    """Otherwise each new worker would import the same file and start more, without end."""
    imported = None
    for frame, line in traceback.walk_stack(None):
        if frame.f_code.co_name == "<module>":
            imported = imported or f"{frame.f_code.co_filename}, line {line},"
        elif imported and frame.f_code is HandlerHost.build.__code__:
            raise InputError(
                f"{imported} starts workers when it is imported, and each worker imports it to build the "
                'environment. Put that line under `if __name__ == "__main__":`.'
            )
