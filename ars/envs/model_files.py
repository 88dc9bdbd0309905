"""The files that make up a simulator's model: MJCF, URDF or SDF, with its includes, meshes and textures."""

from __future__ import annotations

import contextlib
import html
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ars.common.files import MODEL_SUFFIXES

# These are read as text, since MuJoCo takes files that an XML parser refuses.
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_FILE = re.compile(r"""\sfile(?:name|right|left|up|down|front|back)?\s*=\s*(["'])(.+?)\1|(<uri>)(.+?)</uri>""")
_FOLDER = re.compile(r"""\s(?:mesh|texture|asset)dir\s*=\s*(["'])(.+?)\1""")
_FOLDERS_UP = 4  # How far above the file a ROS package may begin.
_LONGEST_PATH = 4096


def models_named(texts: Iterable[str], folders: Iterable[str]) -> set[str]:
    """The models that these strings name from any of the folders, alone or joined as in `"assets" / "arm.xml"`."""
    names = {os.path.expanduser(text) for text in texts if len(text) < _LONGEST_PATH and "\0" not in text}
    if not (models := {name for name in names if name.lower().endswith(MODEL_SUFFIXES)}):
        return set()
    subfolders = {name if os.path.isdir(name) else name.lstrip("/") for name in names - models if name.strip("./")}
    places = set(folders)
    for _ in range(2):
        places |= {path for place in places for name in subfolders if os.path.isdir(path := os.path.join(place, name))}
    return set(filter(os.path.isfile, (os.path.abspath(Path(place, name)) for place in places for name in models)))


def parts_of(model: str) -> set[str]:
    """The model's own file, and each that it refers to."""
    texts: dict[Path, str] = {}
    found = {main := Path(model)}
    while unread := [path for path in found - texts.keys() if path == main or path.suffix.lower() in MODEL_SUFFIXES]:
        texts |= {path: _text(path) for path in unread}
        # An included file may set the folder of the meshes that another one names.
        subfolders = {html.unescape(name) for text in texts.values() for _, name in _FOLDER.findall(text)}
        for path, text in texts.items():
            for match in _FILE.finditer(text):
                name = html.unescape(match[2] or match[4]).strip()
                for folder in {main.parent, path.parent}:
                    if place := next(filter(os.path.isfile, _places(name, folder, sorted(subfolders))), None):
                        found.add(Path(os.path.abspath(place)))
    return set(map(str, found))


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return _COMMENT.sub("", path.read_text(errors="replace"))
    return ""


def _places(name: str, folder: Path, subfolders: list[str]) -> Iterator[Path]:
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    given = Path(rest)
    yield from (folder / subfolder / given for subfolder in (*subfolders, ""))
    if scheme in ("package", "model"):
        for above in [folder, *folder.parents][:_FOLDERS_UP]:
            yield from (above / given, above.joinpath(*given.parts[1:]))
    yield from (folder / subfolder / given.name for subfolder in (*subfolders, ""))
