"""A run at the end of an iteration, and its file, `state.npz`."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ars.algorithms.base import Clock, State
from ars.files import to_json
from ars.policy.core import Policy
from ars.policy.file import NewerFormat, from_record, to_record
from ars.policy.npy import Unreadable, parse_npy

RUN_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Snapshot:
    state: State
    clock: Clock = field(default_factory=Clock)
    seconds: float = 0.0
    set_aside: int = 0  # Training episodes so far that were non-finite or failed.
    eval_return: float | None = None  # Only if this very iteration was evaluated.
    best: Policy | None = None
    best_return: float | None = None
    eval_average: float | None = None  # Under --target-smoothing, the moving average of the evaluations...
    averaged: int = 0  # ...and how many have gone into it.


_SCALARS = ("seconds", "set_aside", "eval_return", "best_return", "eval_average", "averaged")


def write_snapshot(snapshot: Snapshot, file: BinaryIO) -> None:
    arrays = {f"algorithm.{name}": array for name, array in snapshot.state.arrays.items()}
    arrays["policy"] = to_record(snapshot.state.policy)
    if snapshot.best is not None:
        arrays["best"] = to_record(snapshot.best)
    meta = {
        "format_version": RUN_FORMAT_VERSION,
        "arrays": sorted(arrays),  # A zip file checks each member, but would not miss a lost one.
        "clock": asdict(snapshot.clock),
        **{name: getattr(snapshot, name) for name in _SCALARS},
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {"meta": np.array(to_json(meta)), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_snapshot(path: Path) -> Snapshot:
    """Raises `Unreadable` unless every byte of every array passes its checksum."""
    try:
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise Unreadable("it is compressed, which ours never are")
            meta = json.loads(parse_npy(archive.read("meta.npy")).item())
            if meta["format_version"] > RUN_FORMAT_VERSION:
                raise NewerFormat(path, meta["format_version"], RUN_FORMAT_VERSION)
            arrays = {name: parse_npy(archive.read(f"{name}.npy")).copy() for name in meta["arrays"]}
        policy = from_record(arrays.pop("policy"), path)
        best = from_record(arrays.pop("best"), path) if "best" in arrays else None
        state = State(policy, {name.removeprefix("algorithm."): array for name, array in arrays.items()})
        scalars = {name: meta[name] for name in _SCALARS if name in meta}
        return Snapshot(state, Clock(**meta["clock"]), best=best, **scalars)
    except (NewerFormat, Unreadable):
        raise
    except FileNotFoundError:
        raise Unreadable("it is missing") from None
    except Exception as error:  # zipfile meets damage with a dozen kinds of exception.
        raise Unreadable(f"it is damaged ({error!s:.100})") from None
