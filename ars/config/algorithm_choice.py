"""From what a user gives as `algo` to the name that a run records, and from that name to the class."""

from __future__ import annotations

import copy
import inspect
import os
import sys
from dataclasses import MISSING
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.algorithms.base import Algorithm, declare_fields
from ars.common.errors import InputError, did_you_mean
from ars.common.options import flag, settings_of
from ars.envs.naming import imported, names_file

AlgorithmLike = str | Algorithm | type[Algorithm]
AUTO = "auto"  # It has ARS's settings until a race has chosen.


class OwnAlgorithm(str):
    """The name of a user's algorithm, as `file.py:Class` or `module:Class`, together with what it names.

    Files and tables treat it as any other name. One read back from a file is plain text until `find_algorithm`
    imports it, so looking at a run never runs its code.
    """

    kind: type[Algorithm]
    instance: Algorithm | None = None  # If the user passed one.

    @property
    def can_be_rebuilt(self) -> bool:
        """Whether the name and the settings are enough to make the algorithm again."""
        if names_file(self):
            return True
        module = sys.modules.get(self.kind.__module__)
        found = getattr(module, self.kind.__name__, None) is self.kind
        return found and (self.instance is None or vars(self.instance).keys() <= settings_of(self.kind).keys())

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Another process may not be able to import the class by its module's name.
        return (find_algorithm, (str(self),)) if names_file(self) else super().__reduce_ex__(protocol)


def read_algorithm(value: Any) -> str:
    """The name of whatever the user gave. This imports nothing."""
    if isinstance(value, str):
        if value in (*ALGORITHMS, AUTO) or ":" in value or value.endswith(".py"):
            return value
        raise InputError(
            f"--algo must be one of {', '.join(ALGORITHMS)}, {AUTO}, or your own as file.py:Class, not {value!r:.80}."
            + did_you_mean(value, [*ALGORITHMS, AUTO])
        )
    kind = value if isinstance(value, type) else type(value)
    if not issubclass(kind, Algorithm):
        raise ValueError(f"one of {', '.join(ALGORITHMS)}, or a subclass of ars.Algorithm")
    if kind in ALGORITHMS.values():
        return kind.name
    return _named(f"{kind.__module__}:{kind.__name__}", kind, None if value is kind else value)


def find_algorithm(value: Any) -> str:
    """The name, with the class if it is a user's. This may run the user's module."""
    try:
        name = read_algorithm(value)
    except ValueError as error:
        raise (
            error if isinstance(error, InputError) else InputError(f"--algo must be {error}, not {value!r:.80}.")
        ) from None
    if is_found(name):
        return name
    if names_file(name):  # So that the run can go on from another folder.
        origin, _, attribute = name.rpartition(":")
        name = f"{os.path.abspath(os.path.expanduser(origin))}:{attribute}"
    kind = imported(name, "algorithm")
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise InputError(f"{name} is not a subclass of ars.Algorithm. Name the algorithm's class.")
    return kind.name if kind in ALGORITHMS.values() else _named(name, kind, None)


def is_found(name: str) -> bool:
    return name in (*ALGORITHMS, AUTO) or isinstance(name, OwnAlgorithm)


def class_of(name: str) -> type[Algorithm]:
    return name.kind if isinstance(name, OwnAlgorithm) else ALGORITHMS["ars" if name == AUTO else name]


def label_of(name: str) -> str:
    """A built-in algorithm's name, or a user's class's."""
    return name.rpartition(":")[2]


def built_in_base(name: str) -> str | None:
    """The built-in algorithm that this one is, or derives from."""
    return next((base for base, kind in ALGORITHMS.items() if issubclass(class_of(name), kind)), None)


def redeclared_settings(name: str) -> set[str]:
    """Those to which a subclass of a built-in algorithm gives a default of its own."""
    own = [kind for kind in class_of(name).__mro__ if not kind.__module__.startswith("ars.")]
    return {setting for kind in own for setting in inspect.get_annotations(kind)} & settings_of(class_of(name)).keys()


def build_algorithm(name: str, values: dict[str, Any]) -> Algorithm:
    """With its settings as in `values`. The user's own instance is kept, or copied where they differ from it."""
    kind = class_of(name)
    own = {setting: values[setting] for setting in settings_of(kind) if values.get(setting, MISSING) is not MISSING}
    if isinstance(name, OwnAlgorithm) and (instance := name.instance) is not None:
        if not (changes := {key: value for key, value in own.items() if _differ(value, getattr(instance, key))}):
            return instance
        changed = copy.copy(instance)
        for key, value in changes.items():
            object.__setattr__(changed, key, value)
        changed.__post_init__()
        return changed
    if isinstance(name, OwnAlgorithm):
        try:
            inspect.signature(kind.__init__).bind(None, **own)
        except TypeError as error:
            raise InputError(
                f"{label_of(name)} cannot be built from its settings: {error}. Give each field a value or a default, "
                "or in Python pass an instance."
            ) from None
    return kind(**own)


def refuse_clashes(name: str, taken: set[str]) -> None:
    for setting in sorted(settings_of(class_of(name)).keys() & taken):
        raise InputError(f"{label_of(name)}.{setting} has the name of the run's own {flag(setting)}. Rename the field.")


def _differ(one: Any, other: Any) -> bool:
    return one is not other and not (isinstance(one, int | float | str | tuple) and repr(one) == repr(other))


def _named(name: str, kind: type[Algorithm], instance: Algorithm | None) -> OwnAlgorithm:
    if inspect.isabstract(kind):
        raise InputError(f"{kind.__name__} has no step(self, state, clock, rng). docs/extending.md shows one.")
    declare_fields(kind)
    own = OwnAlgorithm(name)
    own.kind, own.instance = kind, instance
    return own
