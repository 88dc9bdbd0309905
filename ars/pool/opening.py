"""Choosing a back end for a pool."""

from ars.pool.machine import usable_cores, usable_memory
from ars.pool.pipes import PipeBackend
from ars.pool.protocol import Builder
from ars.pool.scheduler import Limits, Pool
from ars.pool.serial import SerialBackend


def worker_count(workers: int | None) -> int:
    return usable_cores() if workers is None else workers


def open_pool(
    builder: Builder, workers: int | None, limits: Limits | None = None, ray_address: str | None = None
) -> Pool:
    """A pool whose workers are all ready. Zero workers means this process, and None every usable core."""
    limits = limits or Limits()
    if ray_address:
        from ars.pool.ray_backend import RayBackend

        cluster = RayBackend(ray_address, workers)
        return Pool(cluster, cluster.size, builder, limits, cluster.memory)
    count = worker_count(workers)
    backend = PipeBackend(count) if count else SerialBackend()
    return Pool(backend, max(count, 1), builder, limits, usable_memory())
