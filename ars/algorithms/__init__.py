"""The algorithms: mathematics only, with no processes and no files."""

from ars.algorithms.ars import ARS
from ars.algorithms.base import Algorithm

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in [
        ARS,
    ]
}
