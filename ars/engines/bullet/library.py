"""Bullet's C interface, inside the pybullet module that is already loaded."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import struct
from functools import cache
from importlib import metadata

import numpy as np
import pybullet

from ars.engines.base import Unsupported

# The builds whose structures were compared with the offsets in stepping.py.
_VERSIONS = ("3.2.7",)
_PLATFORM = ("Linux", "x86_64")

_CLIENTS = b"sPhysicsClients1"  # The module's array of connection handles, by client id.
_LANDMARK = "b3InitStepSimulationCommand"

# Of a 64-bit ELF file.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Kind, offset, size, linked section.
_SYMBOL = np.dtype({"names": ["name", "value"], "formats": ["<u4", "<u8"], "offsets": [0, 8], "itemsize": 24})
_SYMBOL_TABLE = 2


@cache
def _library() -> ctypes.CDLL:
    version, host = metadata.version("pybullet"), (platform.system(), platform.machine())
    if version not in _VERSIONS or host != _PLATFORM:
        known = f"{' or '.join(_VERSIONS)} on {' '.join(_PLATFORM)}"
        raise Unsupported(f"it knows pybullet {known}, and this is {version} on {' '.join(host)}")
    return ctypes.CDLL(pybullet.__file__, os.RTLD_NOLOAD)


def function_address(name: str) -> int:
    return ctypes.c_void_p.from_buffer(getattr(_library(), name)).value or 0


def handle_address(client: int) -> int:
    """Where pybullet keeps a client's handle, which it zeroes on disconnecting."""
    return function_address(_LANDMARK) + _clients_from_landmark() + 8 * client


@cache
def _clients_from_landmark() -> int:
    """pybullet does not export its handles, but its file's symbol table says where they are."""
    with open(pybullet.__file__, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        start, count = struct.unpack_from("<Q12xH", image, 40)
        sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
        for kind, offset, size, link in sections:
            if kind == _SYMBOL_TABLE:
                symbols = np.frombuffer(image[offset : offset + size], _SYMBOL)
                _, offset, size, _ = sections[link]
                names = image[offset : offset + size]
                clients, landmark = (
                    symbols["value"][symbols["name"] == names.find(name + b"\0")]
                    for name in (_CLIENTS, _LANDMARK.encode())
                )
                if len(clients) == len(landmark) == 1:
                    return int(clients[0]) - int(landmark[0])
    raise Unsupported("this build of pybullet has no symbol for its connections, unlike the wheel on PyPI")
