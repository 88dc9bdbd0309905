"""A run at the end of an iteration, and its file, `state.npz`."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ars.algorithms.steps import Clock, State
from ars.common.arrays import Array
from ars.common.files import to_json
from ars.policy.core import Policy
from ars.policy.file import NewerFormat, from_record
from ars.policy.npy import Unreadable, parse_npy
from ars.policy.writing import to_record

RUN_FORMAT_VERSION = 3
_VOUCHED = "vouched."  # Before the names of that state's arrays. It is in the same file, so one write replaces both.


@dataclass(frozen=True)
class Entry:
    """A search's place in a run that tunes itself."""

    choices: dict[str, Any] = field(default_factory=dict)  # Its own values of the tuned settings.
    heat: int | None = None  # Those of one heat learn from the same reward. None if the searches move together.
    trials: int = 0
    score: float | None = None  # In its latest trial, on the learning reward...
    true_score: float | None = None  # ...and on the true one.
    stale: bool = False  # The task has changed since that trial.
    shift_share: float = 0.0  # Its shift, as a share of what a step pays for doing nothing.


@dataclass(frozen=True)
class Start:
    """One of a run's starts. Its schedules read its own clock."""

    number: int
    state: State
    clock: Clock = field(default_factory=Clock)
    entry: Entry = field(default_factory=Entry)


@dataclass(frozen=True)
class Progress:
    """What a run under --patience has seen of its policy. An age is in rounds of the search."""

    untrained: float  # The score of a new policy.
    record: float  # The score at the last gain...
    gained_at: float  # ...and the age then.
    due: float  # The age of the next check.
    idle: float = 0.0  # The share of its age with no gain, as far as it counts towards stopping.
    task_changed: bool = False  # Since the last check...
    changed_before: bool = False  # ...and before that one too.


@dataclass(frozen=True)
class Guard:
    """What a run that trains on from a policy remembers, so that it can undo a loss."""

    kept: Policy  # The start, or the last policy that clearly beat it.
    fitted: dict[str, float]  # The algorithm's settings that the starting policy could bear...
    frozen: bool  # ...and whether it needs its observation statistics to stay.
    episodes: int  # Of each policy in a check.
    due: int  # The timestep of the next one.
    scale: float = 1.0  # The factor on `fitted`.
    withheld: Policy | None = None  # Where the search stood, if the run closed with `kept` in its place.


@dataclass(frozen=True)
class Checkpoint:
    state: State  # The leader's.
    clock: Clock = field(default_factory=Clock)  # Of all the searches together.
    seconds: float = 0.0
    set_aside: int = 0  # Training episodes so far that were non-finite or failed.
    eval_return: float | None = None  # Only if this very iteration was evaluated.
    best: Policy | None = None
    best_return: float | None = None
    eval_average: float | None = None  # Under --target-smoothing, the moving average of the evaluations...
    averaged: int = 0  # ...and how many have gone into it.
    confirmed_return: float | None = None  # The least that this very policy was shown to score, for --target.
    leader: int = 0  # The leading search's number...
    leader_clock: Clock | None = None  # ...and its clock, where that is not the run's.
    leader_entry: Entry = field(default_factory=Entry)
    rivals: tuple[Start, ...] = ()  # The other live searches.
    rounds: int = 0  # Those that have ended.
    calls: tuple[str, ...] = ()  # What `Trainer.call` has done to the environment, in order.
    cures: dict[str, Any] = field(default_factory=dict)  # What the run has changed in its `WorkerSpec`.
    vouched: Checkpoint | None = None  # Where a failed check sends the run. None is this very state.
    trains_on: bool = False  # The run began from a saved policy.
    guard: Guard | None = None
    progress: Progress | None = None
    tuned_on_twin: bool = False
    task_changed: bool = False  # Since the last iteration of a run that tunes itself.

    @property
    def searches(self) -> list[Start]:
        """The live ones, the leader first."""
        return [Start(self.leader, self.state, self.leader_clock or self.clock, self.leader_entry), *self.rivals]

    def without_scores(self) -> Checkpoint:
        """For a changed task. A score on the old one must neither meet the target nor stay the best."""
        progress = self.progress and replace(self.progress, idle=0.0, task_changed=True)
        unscored = replace(self, eval_return=None, best_return=None, eval_average=None, averaged=0, vouched=None)
        return replace(unscored, progress=progress, task_changed=bool(self.leader_entry.choices))

    def with_searches(self, searches: Sequence[Start]) -> Checkpoint:
        first, *rivals = searches
        own_clock = None if first.clock == self.clock else first.clock
        return replace(
            self,
            state=first.state,
            leader=first.number,
            leader_clock=own_clock,
            leader_entry=first.entry,
            rivals=tuple(rivals),
        )


_SCALARS = (
    "seconds", "set_aside", "eval_return", "best_return", "eval_average", "averaged", "confirmed_return", "rounds",
    "trains_on", "tuned_on_twin", "task_changed",
)  # fmt: skip
_GUARDS_POLICIES = ("kept", "withheld")


def _prefix(place: int) -> str:
    return f"rival{place}." if place else ""


def _parts(checkpoint: Checkpoint) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays: dict[str, Array] = {}
    for place, search in enumerate(checkpoint.searches):
        arrays |= {f"{_prefix(place)}algorithm.{name}": array for name, array in search.state.arrays.items()}
        arrays[f"{_prefix(place)}policy"] = to_record(search.state.policy)
    if checkpoint.best is not None:
        arrays["best"] = to_record(checkpoint.best)
    guard = {} if checkpoint.guard is None else dict(vars(checkpoint.guard))
    arrays |= {name: to_record(policy) for name in _GUARDS_POLICIES if (policy := guard.pop(name, None)) is not None}
    vouched, earlier = (None, {}) if checkpoint.vouched is None else _parts(checkpoint.vouched)
    arrays |= {_VOUCHED + name: array for name, array in earlier.items()}
    meta = {
        "clock": asdict(checkpoint.clock),
        "searches": [
            {"number": search.number, "clock": asdict(search.clock), "entry": asdict(search.entry)}
            for search in checkpoint.searches
        ],
        "progress": checkpoint.progress and asdict(checkpoint.progress),
        "calls": checkpoint.calls,
        "cures": checkpoint.cures,
        "vouched": vouched,
        "guard": guard,
        **{name: getattr(checkpoint, name) for name in _SCALARS},
    }
    return meta, arrays


def write_checkpoint(checkpoint: Checkpoint, file: BinaryIO) -> None:
    meta, arrays = _parts(checkpoint)
    # A zip file checks each member, but would not miss a lost one.
    meta = {"format_version": RUN_FORMAT_VERSION, "arrays": sorted(arrays), **meta}
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {"meta": np.array(to_json(meta)), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_checkpoint(path: Path) -> Checkpoint:
    """Raises `Unreadable` unless every byte of every array passes its checksum."""
    try:
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise Unreadable("it is compressed, which ours never are")
            meta = json.loads(parse_npy(archive.read("meta.npy")).item())
            if meta["format_version"] > RUN_FORMAT_VERSION:
                raise NewerFormat(path, meta["format_version"], RUN_FORMAT_VERSION)
            arrays = {name: parse_npy(archive.read(f"{name}.npy")).copy() for name in meta["arrays"]}
        return _from_parts(meta, arrays, path)
    except (NewerFormat, Unreadable):
        raise
    except FileNotFoundError:
        raise Unreadable("it is missing") from None
    except Exception as error:  # zipfile meets damage with a dozen kinds of exception.
        raise Unreadable(f"it is damaged ({error!s:.100})") from None


def _from_parts(meta: dict[str, Any], arrays: dict[str, Array], path: Path) -> Checkpoint:
    vouched = None
    if meta.get("vouched"):
        earlier = {name.removeprefix(_VOUCHED): array for name, array in arrays.items() if name.startswith(_VOUCHED)}
        vouched = _from_parts(meta["vouched"], earlier, path)
    best = from_record(arrays.pop("best"), path) if "best" in arrays else None
    searches = []
    # Format 1 has one search, on the run's clock.
    for place, entry in enumerate(meta.get("searches", [{"number": 0, "clock": meta["clock"]}])):
        prefix = f"{_prefix(place)}algorithm."
        own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        state = State(from_record(arrays[f"{_prefix(place)}policy"], path), own)
        searches.append(Start(entry["number"], state, Clock(**entry["clock"]), Entry(**entry.get("entry", {}))))
    scalars = {name: meta[name] for name in _SCALARS if name in meta}
    if "confirmed_return" not in meta and not meta.get("target_unconfirmed"):  # A run that has ended stays so.
        scalars["confirmed_return"] = meta["eval_average"] if meta.get("averaged") else meta.get("eval_return")
    if meta.get("guard"):
        policies = {name: from_record(arrays[name], path) for name in _GUARDS_POLICIES if name in arrays}
        scalars["guard"] = Guard(**meta["guard"] | policies)
    scalars["progress"] = Progress(**meta["progress"]) if meta.get("progress") else None
    scalars["calls"] = tuple(meta.get("calls", ()))
    # A run from before there were cures keeps the meaning that its reward's terms had then.
    scalars |= {"vouched": vouched, "cures": meta.get("cures", {"former_terms": True})}
    return Checkpoint(searches[0].state, Clock(**meta["clock"]), best=best, **scalars).with_searches(searches)
