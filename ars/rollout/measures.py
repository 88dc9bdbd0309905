"""The task's own measures: which values of `info` `--log-info` asks for, and how they are reduced."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Floats

REDUCERS = ("mean", "sum", "last", "max")
# What an episode keeps of one key, over the steps that had a finite value for it.
SUM, COUNT, LAST, MAX = range(4)
UNSEEN = (0.0, 0.0, math.nan, -math.inf)

Info = dict[str, Floats]  # For each key, a row of those four for each episode.


class Measure(NamedTuple):
    pattern: str  # A key, in which * and ? are wildcards.
    reducer: str | None  # None pools the steps of all episodes.

    @staticmethod
    def read(text: str) -> Measure:
        pattern, _, reducer = text.rpartition(":")
        return Measure(pattern, reducer) if pattern and reducer in REDUCERS else Measure(text, None)

    @property
    def is_glob(self) -> bool:
        return "*" in self.pattern or "?" in self.pattern

    def matches(self, key: Any) -> bool:
        return isinstance(key, str) and _matches(self.pattern, key)


@lru_cache(maxsize=4096)
def _matches(pattern: str, key: str) -> bool:
    # Not fnmatch, which would read the brackets of a key such as `pos[0]` as a set.
    return re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), key, re.DOTALL) is not None


class Measures:
    """Everything that `--log-info` asks for."""

    def __init__(self, texts: Sequence[str] = ()) -> None:
        self._measures = [Measure.read(text) for text in texts]
        self.named = list(dict.fromkeys(one.pattern for one in self._measures if not one.is_glob))
        self.globs = [one for one in self._measures if one.is_glob]

    def __bool__(self) -> bool:
        return bool(self._measures)

    def globbed(self, info: Any, dimensions: int = 0) -> list[str]:
        """The further keys that a wildcard matches. It passes over text, and over arrays beyond a vector's slots."""
        if not (self.globs and isinstance(info, Mapping)):
            return []
        matching = (key for key in info if key not in self.named and any(one.matches(key) for one in self.globs))
        return [key for key in matching if is_numeric(info[key], dimensions)]

    @np.errstate(all="ignore")
    def reduced(self, info: Info) -> dict[str, float | None]:
        """By key, or by `key:reducer` where a key has several. What no step had is None."""
        return {name: _reduced(info.get(key), reducer) for name, (key, reducer) in self._columns(info).items()}

    @np.errstate(all="ignore")
    def reduced_in_groups(self, info: Info, groups: int) -> dict[str, Floats]:
        """Likewise for each of so many equal runs of episodes, with NaN for None."""
        found = {}
        for name, (key, reducer) in self._columns(info).items():
            rows = info.get(key, unseen(groups)).reshape(groups, -1, len(UNSEEN))
            sums, counts = rows[..., SUM], rows[..., COUNT]
            each = {None: sums, "mean": sums / counts, "sum": sums, "last": rows[..., LAST], "max": rows[..., MAX]}
            found[name] = np.where(counts > 0, each[reducer], 0).sum(1) / (counts > 0 if reducer else counts).sum(1)
        return found

    def _columns(self, info: Info) -> dict[str, tuple[str, str | None]]:
        pairs = dict.fromkeys(
            (key, one.reducer) for one in self._measures for key in sorted(filter(one.matches, info)) or [one.pattern]
        )
        keys = [key for key, _ in pairs]
        return {
            f"{key}:{reducer}" if reducer and keys.count(key) > 1 else key: (key, reducer) for key, reducer in pairs
        }


def is_numeric(value: Any, dimensions: int) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and math.prod(value.shape[dimensions:]) == 1
    return isinstance(value, int | float)


def _reduced(rows: Floats | None, reducer: str | None) -> float | None:
    if rows is None or not len(rows := rows[rows[:, COUNT] > 0]):
        return None
    if reducer is None:
        value = rows[:, SUM].sum() / rows[:, COUNT].sum()
    elif reducer == "mean":
        value = (rows[:, SUM] / rows[:, COUNT]).mean()
    else:
        value = rows[:, {"sum": SUM, "last": LAST, "max": MAX}[reducer]].mean()
    return float(value) if np.isfinite(value) else None


def unseen(episodes: int) -> Floats:
    return np.tile(UNSEEN, (episodes, 1))


def joined_info(parts: Iterable[tuple[Info, int]]) -> Info:
    """Each part comes with its number of episodes."""
    listed = list(parts)
    keys = dict.fromkeys(key for info, _ in listed for key in info)
    return {key: np.concatenate([info[key] if key in info else unseen(n) for info, n in listed]) for key in keys}


def missing(key: str) -> str:
    """The warning for a key that gave None."""
    hint = f"The reducers are {', '.join(REDUCERS)}." if ":" in key else "Check --log-info."
    return f"no step's info had {key!r}. {hint}"
