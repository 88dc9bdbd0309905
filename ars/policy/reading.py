"""Opening a policy file of any kind that we know: ours, bullet3's, the ARS paper's, or a flat vector."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ars.arrays import Array, Floats
from ars.errors import InputError
from ars.files import decode_text, read_bytes
from ars.limits import MAX_POLICY_FILE_BYTES
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.file import from_record
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.npy import MAGIC, Unreadable, parse_npy, read_header
from ars.policy.pickled import unpickle_arrays
from ars.policy.spaces import unbounded_box

BULLET3 = "bullet3"
_BULLET3_VARIANCE_FLOOR = 1e-2

# The paper's files have statistics but no count. With none, the first batch would overwrite them.
_PAPER_OBSERVATION_COUNT = 1_000_000


@dataclass(frozen=True)
class FlatVector:
    """Parameters with no network. They become a policy once the environment and the flags give one."""

    values: Floats  # In the rows and columns of the file.


def read_policy(path: Path) -> Policy | FlatVector:
    """Tell the kind by the content, not the name. No kind runs code."""
    content = read_bytes(path, "policy file", MAX_POLICY_FILE_BYTES)
    try:
        if content.startswith(b"PK"):
            return _from_paper(content)
        if not content.startswith(MAGIC):
            return FlatVector(_finite(_from_text(content)))
        array = parse_npy(content)
        if array.dtype.names:
            return from_record(array, path)
        if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
            raise Unreadable(f"it holds an array of {array.dtype} and shape {array.shape}, not a matrix")
        numbers = _finite(array)
        if array.ndim == 1:
            return FlatVector(numbers)
        return _linear(numbers, Normalizer.identity(array.shape[1], True, _BULLET3_VARIANCE_FLOOR), BULLET3)
    except Unreadable as reason:
        raise InputError(
            f"cannot read {path} as a policy: {reason}. Get a whole copy, or give another file: a policy.npy, "
            "bullet3's matrix, the ARS paper's .npz, or a text file of numbers."
        ) from None


def needs_statistics(policy: Policy) -> bool:
    return policy.algorithm == BULLET3 and policy.normalizer.enabled and policy.obs_count == 0


def _linear(matrix: Floats, normalizer: Normalizer, origin: str) -> Policy:
    outputs, inputs = matrix.shape
    actions = ActionMap(unbounded_box(outputs), "clip")
    network = Network(inputs, outputs)
    return Policy(matrix.ravel(), network, normalizer, actions, unbounded_box(inputs), algorithm=origin)


def _from_paper(content: bytes) -> Policy:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if archive.namelist() != ["arr_0.npy"]:
                raise Unreadable("it is an archive, but not the ARS paper's, which holds only arr_0")
            if (size := archive.getinfo("arr_0.npy").file_size) > MAX_POLICY_FILE_BYTES:
                raise Unreadable(f"it claims to unpack to {size:,} bytes")
            member = archive.read("arr_0.npy")
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise Unreadable("the archive is cut short or damaged") from None
    stream = io.BytesIO(member)
    parts = unpickle_arrays(member[stream.tell() :]) if read_header(stream)[2].hasobject else []
    if len(parts) != 3 or parts[0].ndim != 2 or {parts[1].shape, parts[2].shape} - {(), parts[0].shape[1:]}:
        raise Unreadable("arr_0 is not the ARS paper's (matrix, mean, std)")
    matrix = _finite(parts[0])
    mean, std = (np.broadcast_to(part, matrix.shape[1]).copy() for part in (_finite(parts[1]), parts[2]))
    if not (std > 0).all():
        raise Unreadable("its std is not positive")
    count = _PAPER_OBSERVATION_COUNT if parts[2].ndim else 0  # A plain number stands for no normalizer.
    moments = Moments(count, mean, np.where(np.isfinite(std), std, 0.0) ** 2 * count)
    return _linear(matrix, Normalizer(moments, std, enabled=count > 0), "ars-paper")


def _from_text(content: bytes) -> Floats:
    rows = []
    for number, line in enumerate(decode_text(content).split("\n"), start=1):
        try:
            if row := [float(word) for word in re.split(r"[\s,;]+", line.partition("#")[0]) if word]:
                rows.append(row)
        except ValueError:
            raise Unreadable(f"it is no .npy or .npz file, and line {number} is not numbers") from None
    if len({len(row) for row in rows}) > 1:
        raise Unreadable("its lines have different lengths")
    return np.array(rows)


def _finite(array: Array) -> Floats:
    if array.size == 0:
        raise Unreadable("it is empty")
    if not np.isfinite(array).all():
        raise Unreadable("it holds NaN or infinity")
    return np.array(array, np.float64, order="C")
