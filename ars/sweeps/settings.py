"""The settings that a sweep has beside those of its runs."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ars.common.errors import InputError
from ars.common.limits import MAX_EPISODES_PER_BATCH
from ars.common.options import Options, option, read_int, read_items, read_text
from ars.config.grid import Axes, read_grid

MOST_RUNS = 10_000
DEFAULT_SEEDS = (0, 1, 2, 3, 4)


def _read_seeds(value: Any) -> tuple[int, ...]:
    seeds: list[int] = []
    try:
        items = value[: MOST_RUNS + 1] if isinstance(value, range) else value
        for item in read_items(re.sub(r"\s*-\s*", "-", items) if isinstance(items, str) else items):
            ends = [read_int(end) for end in (item.split("-", 1) if isinstance(item, str) else [item])]
            if not 0 <= ends[0] <= ends[-1] <= 2**64:
                raise ValueError
            seeds += range(ends[0], ends[-1] + 1)[: MOST_RUNS + 1]
    except ValueError:
        seeds = []
    if not 0 < len(seeds) <= MOST_RUNS:
        raise ValueError(f"from 1 to {MOST_RUNS:,} seeds, such as 0-9 or 1,2,7")
    return tuple(dict.fromkeys(seeds))


def _read_space(value: Any) -> Any:
    return value if isinstance(value, Mapping) else read_text(value)


@dataclass(frozen=True)
class SweepSettings(Options):
    seeds: tuple[int, ...] | None = option(
        None,
        "Train once with each of these seeds, such as 0-9 or 1,2,7. With --trials, they confirm the winner. "
        "There and with --grid, the default is 0-4.",
        metavar="SEEDS",
        read=_read_seeds,
    )
    grid: Axes | None = option(
        None,
        "Train every combination of these values, such as algo=ars,es or env.g=9,10. May be repeated.",
        metavar="NAME=A,B",
        read=read_grid,
    )
    trials: int | None = option(None, "Search for hyperparameters with this many trials.", least=1, most=MOST_RUNS)
    space: Any | None = option(
        None,
        "What to search, from TOML or JSON (default: around the algorithm's main settings).",
        metavar="FILE",
        read=_read_space,
    )
    final_episodes: int = option(
        100, "Score each run's last policy on this many fresh episodes.", least=1, most=MAX_EPISODES_PER_BATCH
    )

    def check(self) -> None:
        if self.trials is None and self.space is not None:
            raise InputError("--space says what to search, so it needs --trials N.")
        if self.trials is None and self.seeds is None and self.grid is None:
            raise InputError(
                "say what to sweep: --seeds 0-9 repeats one setting, --grid algo=ars,es tries several, "
                "and --trials 30 searches."
            )
        if self.grid is None:
            return
        if self.trials is not None:
            raise InputError("--grid tries every combination, and --trials searches for one. Keep one.")
        if (runs := math.prod(map(len, self.grid.values())) * len(self.seeds or DEFAULT_SEEDS)) > MOST_RUNS:
            raise InputError(f"the grid has {runs:,} runs, and the limit is {MOST_RUNS:,}. Give fewer values or seeds.")
