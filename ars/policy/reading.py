"""Opening a policy file of any kind that we know: ours, bullet3's, the ARS paper's, sb3-contrib's or a flat vector."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.files import read_bytes
from ars.common.limits import MAX_POLICY_FILE_BYTES
from ars.common.messages import note
from ars.policy import sb3
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.file import from_record
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from ars.policy.npy import MAGIC, Archive, Unreadable, finite, parse_npy, parse_numbers, read_header
from ars.policy.pickled import unpickle_arrays
from ars.policy.spaces import unbounded_box
from ars.policy.statistics import Statistics, normalizer_of, refuse_other_width

BULLET3 = "bullet3"
_BULLET3_VARIANCE_FLOOR = 1e-2
_BULLET3_ACTION_LIMIT = 1.0
_NONE_GIVEN = Statistics()


@dataclass(frozen=True)
class FlatVector:
    """Parameters with no network. They become a policy once the environment and the flags give one."""

    values: Floats  # In the rows and columns of the file.
    normalizer: Normalizer | None = None


def read_policy(path: Path, statistics: Statistics = _NONE_GIVEN) -> Policy | FlatVector:
    """Tell the kind by the content, not the name. No kind runs code."""
    content = read_bytes(path, "policy file", MAX_POLICY_FILE_BYTES)
    try:
        if not content.startswith(b"PK"):
            return with_statistics(_from_array(content, path), statistics)
        archive = Archive(content)
        if sb3.is_model(archive):
            return _from_sb3(archive, path, statistics)
        return with_statistics(_from_paper(archive), statistics)
    except Unreadable as reason:
        raise InputError(
            f"cannot read {path} as a policy: {reason}. Get a whole copy, or give another file: a policy.npy, "
            "bullet3's matrix, the ARS paper's .npz, sb3-contrib's ARS .zip, or a text file of numbers."
        ) from None


def needs_statistics(policy: Policy) -> bool:
    return policy.algorithm == BULLET3 and policy.normalizer.enabled and policy.obs_count == 0


def with_statistics(opened: Policy | FlatVector, statistics: Statistics) -> Policy | FlatVector:
    """Weights that came without statistics get the user's, or act on raw observations if the user says so."""
    if not statistics.given and statistics.normalize:
        return opened
    if isinstance(opened, FlatVector):
        return replace(opened, normalizer=statistics.normalizer())
    if opened.obs_count:
        if statistics.given:
            raise InputError("the policy has statistics of its own. Leave --obs-mean and --vecnormalize out.")
        return opened
    if (normalizer := statistics.normalizer()) is None:
        return replace(opened, normalizer=replace(opened.normalizer, enabled=False))
    refuse_other_width(normalizer, opened.network.inputs)
    # Training on keeps the script's floor, unless these statistics show that there was none.
    floor = opened.normalizer.variance_floor
    if floor and np.isfinite(normalizer.std).all() and normalizer.std.min() ** 2 > 0.999 * floor:
        normalizer = replace(normalizer, variance_floor=floor)
    return replace(opened, normalizer=normalizer)


def _from_array(content: bytes, path: Path) -> Policy | FlatVector:
    is_npy = content.startswith(MAGIC)
    if is_npy and (record := parse_npy(content)).dtype.names:
        return from_record(record, path)
    numbers = finite(parse_numbers(content))
    if not is_npy or numbers.ndim == 1:
        return FlatVector(numbers)
    normalizer = Normalizer.identity(numbers.shape[1], True, _BULLET3_VARIANCE_FLOOR)
    return _linear(numbers, normalizer, BULLET3, _BULLET3_ACTION_LIMIT)


def _linear(matrix: Floats, normalizer: Normalizer, origin: str, limit: float | None = None) -> Policy:
    outputs, inputs = matrix.shape
    actions = ActionMap(unbounded_box(outputs), "clip", limit=limit)
    network = Network(inputs, outputs)
    return Policy(matrix.ravel(), network, normalizer, actions, unbounded_box(inputs), algorithm=origin)


def _from_paper(archive: Archive) -> Policy:
    if archive.names != ["arr_0.npy"]:
        raise Unreadable("it is an archive, but neither an sb3 model nor the ARS paper's, which holds only arr_0")
    member = archive.read("arr_0.npy")
    stream = io.BytesIO(member)
    parts = unpickle_arrays(member[stream.tell() :]) if read_header(stream)[2].hasobject else []
    if len(parts) != 3 or parts[0].ndim != 2 or {parts[1].shape, parts[2].shape} - {(), parts[0].shape[1:]}:
        raise Unreadable("arr_0 is not the ARS paper's (matrix, mean, std)")
    matrix = finite(parts[0])
    mean, std = (np.broadcast_to(part, matrix.shape[1]).copy() for part in (finite(parts[1]), parts[2]))
    if not (std >= 0).all():
        raise Unreadable("its std is negative or NaN")
    normalizer = normalizer_of(mean, std)
    if not parts[2].ndim:  # A plain number stands for no normalizer.
        normalizer = replace(normalizer, moments=replace(normalizer.moments, count=0, m2=0 * mean), enabled=False)
    return _linear(matrix, normalizer, "ars-paper")


def _from_sb3(archive: Archive, path: Path, statistics: Statistics) -> Policy | FlatVector:
    policy, nearby = sb3.read_model(archive, path)
    if not statistics.given and nearby is not None and statistics.normalize:
        note(f"The model's observation statistics are read from {nearby}.")
        statistics = Statistics(vecnormalize=str(nearby))
    elif not statistics.given and nearby is not None:
        raise InputError(
            f"{nearby} holds this model's statistics, and --normalize 0 would pass over them. Leave it out, "
            "or to train on with them frozen, add --vecnormalize with that file."
        )
    elif not statistics.given and policy.normalizer.enabled and statistics.normalize:
        raise InputError(
            f"{path} was trained under VecNormalize, and there is no vecnormalize.pkl beside it. Give that file with "
            "--vecnormalize (vecnormalize= in Python), or --normalize 0 if it had norm_obs=False."
        )
    return with_statistics(policy, statistics)
