"""Reading an MJCF or URDF file as its authors leave it, into an `MjSpec`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import mujoco

from ars.common.errors import InputError
from ars.tasks.robot.assets import find_assets
from ars.tasks.robot.urdf import UrdfLimits, joint_limits, mend_masses, urdf_spec

_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)
_DECLARATION = re.compile(rb"\A(?:\xef\xbb\xbf)?(\s*)(<\?xml.*?\?>)", re.DOTALL)


def read_spec(path: Path, version: int, notes: dict[str, str]) -> Any:
    """What has to be mended or left out is entered in `notes`."""
    try:
        root = read_tree(path) if version > 1 else ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"the robot's file {path} cannot be read ({error.strerror}). Check the path.") from None
    except (ElementTree.ParseError, expat.ExpatError, ValueError, LookupError) as error:
        if version > 1 and not _is_mjcf(path):
            raise _refusal(path, f"it is not well-formed XML, {error}") from None
        root = None  # MuJoCo's parser allows more, and says what it does not.
    if root is not None and root.tag not in ("mujoco", "robot"):
        raise InputError(f"{path} starts with <{root.tag}>. Give a whole MJCF (<mujoco>) or URDF (<robot>) file.")
    is_urdf = root is not None and root.tag == "robot"
    try:
        spec = urdf_spec(root, path) if root is not None and is_urdf else _mjcf_spec(root, path)
    except ValueError as error:
        raise _refusal(path, error) from None
    if is_urdf and version > 1:
        mend_masses(spec, notes)
    find_assets(spec, path, notes)
    return spec


def read_tree(path: Path) -> ElementTree.Element:
    """Prefixes such as `sensor:` stay part of their tags, since ROS files often do not declare them."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.Parse(_cleaned(path), True)
    return builder.close()


def urdf_limits(path: Path) -> UrdfLimits:
    """Of a file that `read_spec` has taken. MJCF has none."""
    return UrdfLimits({}, {}) if _is_mjcf(path) else joint_limits(read_tree(path))


def compiled(spec: Any, path: Path) -> Any:
    try:
        return spec.compile()
    except ValueError as error:
        raise _refusal(path, error) from None


def _cleaned(path: Path) -> bytes:
    """Without comments, which break XML's rules more often than not, and with the declaration first. Lines stay."""
    content = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), path.read_bytes())
    return _DECLARATION.sub(rb"\2\1", content)


def _is_mjcf(path: Path) -> bool:
    return b"<mujoco" in _cleaned(path).partition(b"<robot")[0]


def _mjcf_spec(root: ElementTree.Element | None, path: Path) -> Any:
    """MuJoCo gets it under a name beside the file, where it looks for the others, and with an ending that it knows."""
    content = _cleaned(path) if root is None else ElementTree.tostring(root, encoding="utf-8")
    name = str(path.with_suffix(".ars.xml"))
    return mujoco.MjSpec.from_file(name, include={name: content})


def _refusal(path: Path, error: object) -> InputError:
    reason = "; ".join(str(error).removeprefix("Error: ").strip().splitlines()[:2])
    return InputError(f"MuJoCo cannot load {path}: {reason.rstrip('.')}. Mend the file there.")
