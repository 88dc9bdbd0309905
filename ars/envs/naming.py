"""From what a user names to something that a worker can build."""

from __future__ import annotations

import contextlib
import copy
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard, Union

from ars import tasks
from ars.common.errors import InputError, did_you_mean
from ars.envs.local_modules import forget_outdated, noting_imports
from ars.envs.registrations import MAIN_PREFIX, Registrations, from_main, portable

if TYPE_CHECKING:
    from ars.tasks.simulator import Simulator

EnvLike = Union[str, os.PathLike[str], Callable[..., Any], "Simulator"]

_BULLET_PACKAGE = "pybullet_envs_gymnasium"  # Importing it registers its ids and does not load pybullet.
_OWN_PREFIX = "ars:"
_ROBOT_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro")
_DM_CONTROL = "dm_control/"


@dataclass(frozen=True)
class EnvSource:
    """An environment as it travels to a worker."""

    name: str | None  # As a run records it. None for a class or callable.
    maker: Any = None  # A Gymnasium spec or a callable. None if the worker must import it by name.
    workdir: str = ""  # Where a module or file was named from.
    registrations: Registrations | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.name or getattr(self.maker, "__name__", "").strip("<>") or type(self.maker).__name__

    @property
    def portable_name(self) -> str | None:
        """The name without any folder, as a policy file records it."""
        if self.name and names_robot(self.name):
            return Path(self.name).name
        if self.name and names_file(self.name):
            path, _, attribute = self.name.rpartition(":")
            return f"{Path(path).name}:{attribute}"
        return self.name

    def is_named(self, name: str) -> bool:
        """Whether a name is a way to spell this environment, as `go1:Go1` and the class are for `go1.py:Go1`."""
        own = self.name or f"{getattr(self.maker, '__module__', '')}:{getattr(self.maker, '__qualname__', '')}"
        (own_module, own_attribute), (module, attribute) = _parts(own), _parts(name)
        # An id has no module, and a file's name has only the last part of one.
        return own_attribute == attribute and all(map(str.__eq__, own_module[::-1], module[::-1]))

    def modules(self) -> set[str]:
        """Those that its name and its registration stand for. Like `load`, this belongs in a worker."""
        entry_point = getattr(self.load(), "entry_point", None)
        names = {entry_point.partition(":")[0]} if isinstance(entry_point, str) else set()
        if origin := self._origin:
            names.add(import_named(origin, Path(self.workdir)).__name__)
        return names

    def refresh(self) -> None:
        """Before this process builds it, so that it gets the code that a new worker would."""
        forget_outdated(_searched(self._origin, Path(self.workdir or os.getcwd())))

    @property
    def _origin(self) -> str:
        """The module or file that is imported by name, if any."""
        is_imported = self.maker is None and not names_robot(self.name)
        return (self.name or "").rpartition(":")[0] if is_imported else ""

    def load(self) -> Any:
        """The spec or callable. This runs the user's module, so it belongs in a worker."""
        if self.maker is not None:
            return self.maker
        assert self.name is not None
        if names_robot(self.name):
            from ars.tasks.walking.environment import Walking

            return partial(Walking, Path(self.workdir, os.path.expanduser(self.name)))
        origin, _, attribute = self.name.rpartition(":")
        module = import_named(origin, Path(self.workdir))
        target: Any = module
        for part in attribute.split("."):
            target = getattr(target, part, None)
        if callable(target):
            return target
        import gymnasium

        own = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        if attribute.isidentifier() and not any(spec.name == attribute for spec in gymnasium.registry.values()):
            hint = did_you_mean(attribute, [*own, *gymnasium.registry]) or " Check the name after the colon."
            raise InputError(f"{origin} has no class, function or registered id named {attribute}.{hint}")
        return _registered(attribute)


class _Copies:
    """Builds a Simulator that was given as an instance. It holds only equations and constants, so a copy will do."""

    def __init__(self, simulator: Any) -> None:
        kind = type(simulator)
        self.__name__, self.__qualname__, self.__module__ = kind.__name__, kind.__qualname__, kind.__module__
        try:
            self._original = copy.deepcopy(simulator)
        except Exception as error:
            raise InputError(
                f"this {kind.__name__} cannot be copied for the workers ({error}). Give its class."
            ) from None

    def __call__(self, **arguments: Any) -> Any:
        if arguments:
            raise InputError(f"this {self.__name__} is already built, so it takes no env_kwargs. Give its class.")
        return copy.deepcopy(self._original)


def is_simulator(env: Any) -> TypeGuard[Simulator]:
    """Whether it is an `ars.Simulator`. None can exist before that class is loaded."""
    module = sys.modules.get("ars.tasks.simulator")
    return module is not None and isinstance(env, module.Simulator)


def find_env(env: Any, workdir: str | None = None) -> EnvSource:
    """Resolve ids here, where a notebook's registrations are known. Users' modules are left to the workers."""
    if isinstance(env, os.PathLike):
        env = os.fspath(env)
    if not isinstance(env, str):
        if is_simulator(env):
            env = _Copies(env)
        if hasattr(env, "step") and not isinstance(env, type):
            raise InputError(
                "the environment was given as an instance, but each worker builds its own. "
                "Give its id, its class, or a function such as `lambda: MyEnv(...)`."
            )
        if not callable(env):
            raise InputError(f"an environment is an id, a class or a callable, not {env!r:.80}.")
        return EnvSource(None, env, workdir or "", Registrations())
    name = env.strip().removeprefix(f"{_BULLET_PACKAGE}:")  # A stock task gets its preset under either name.
    if names_robot(name):
        if not os.path.isfile(path := Path(workdir or os.getcwd(), os.path.expanduser(name))):
            raise InputError(f"the robot's file {path} does not exist. Check the path, or give it with --env.")
        return EnvSource(name, None, workdir or os.getcwd())
    if name.startswith(MAIN_PREFIX):
        return find_env(from_main(name) or name.removeprefix(MAIN_PREFIX))
    if name.startswith(_OWN_PREFIX):
        return EnvSource(name, _own(name.removeprefix(_OWN_PREFIX)), workdir or "")
    if name.endswith(".py"):
        raise InputError(f"say which class or function of {name} makes the environment: {name}:MyEnv.")
    if ":" in name:
        return EnvSource(name, None, workdir or os.getcwd())
    spec = _registered(name)
    return EnvSource(spec.id, spec, workdir or "", Registrations() if callable(spec.entry_point) else None)


def names_robot(name: object) -> bool:
    """Whether it is a model's file, which stands for the walking task on that robot."""
    return isinstance(name, str) and name.lower().endswith(_ROBOT_SUFFIXES)


def names_file(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py") or names_robot(name)


def _parts(name: str) -> tuple[list[str], str]:
    if names_robot(name):
        return [], Path(name).name
    origin, _, attribute = name.removeprefix(MAIN_PREFIX).rpartition(":")
    return [Path(origin).stem] if names_file(name) else origin.split(".") if origin else [], attribute


def names_code(name: str) -> bool:
    """Whether building this environment would import something that the name chooses."""
    return ":" in name.removeprefix(_OWN_PREFIX)


def _own(env_id: str) -> Any:
    """Only a listed id, never an attribute of the package: a policy file may name these without being trusted."""
    if env_id not in tasks.TASKS:
        known = " and ".join(_OWN_PREFIX + own for own in tasks.TASKS)
        raise InputError(f"there is no environment {_OWN_PREFIX}{env_id}. The toolkit's own are {known}.")
    return _registered(env_id)


def is_registered(env_id: str) -> bool:
    try:
        return _registered(env_id) is not None
    except InputError:
        return False


def _registered(env_id: str) -> Any:
    import gymnasium

    tasks.register()
    if env_id not in gymnasium.registry:
        importlib.import_module(_BULLET_PACKAGE)
        if env_id.startswith(_DM_CONTROL) and importlib.util.find_spec("shimmy"):
            importlib.import_module("shimmy")
    specs = gymnasium.registry
    family = sorted(
        (spec for spec in specs.values() if spec.id.rsplit("-v", 1)[0] == env_id.rsplit("-v", 1)[0]),
        key=lambda spec: spec.version or 0,
    )
    spec = specs.get(env_id)
    # Gymnasium keeps the ids of its mujoco-py tasks, with an entry point that only raises.
    if spec is not None and not getattr(spec.entry_point, "__name__", "").startswith("_raise_"):
        return portable(spec)
    if family and family[-1] is not spec:
        problem = "needs a version" if "-v" not in env_id else "is retired or does not exist"
        raise InputError(f"the environment {env_id} {problem}. Did you mean {family[-1].id}?")
    hint = did_you_mean(env_id, set(specs) - {env_id})
    if env_id.startswith(_DM_CONTROL) and not any(known.startswith(_DM_CONTROL) for known in specs):
        raise InputError(f'{env_id} needs the packages shimmy and dm_control. Run pip install "shimmy[dm-control]".')
    raise InputError(
        f"no environment is registered as {env_id!r}.{hint} "
        "If it is your own, register it first, or name it as module:Id, module:callable or file.py:Class."
    )


def imported(name: str, noun: str) -> Any:
    """What `file.py:Name` or `module:Name` stands for. This runs the user's module in this process."""
    origin, _, attribute = name.rpartition(":")
    if not origin or name.endswith(".py"):
        raise InputError(f"name the {noun} as file.py:Class or module:Class, not as {name!r:.80}.")
    members = vars(import_named(origin, Path.cwd(), noun))
    if attribute not in members:
        hint = did_you_mean(attribute, members) or " Check the name after the colon."
        raise InputError(f"{origin} has no {noun} named {attribute}.{hint}")
    return members[attribute]


def _searched(origin: str, workdir: Path) -> list[str]:
    beside = [str((workdir / os.path.expanduser(origin)).parent)] if origin.endswith(".py") else []
    return [*beside, str(workdir)]


def import_named(origin: str, workdir: Path, noun: str = "environment") -> ModuleType:
    path = workdir / os.path.expanduser(origin) if origin.endswith(".py") else None
    if path is not None and not path.is_file():
        raise InputError(f"the {noun} file {path} does not exist. Check the path.")
    folders = _searched(origin, workdir)
    # First for this import, as `python` itself has it; last afterwards, so that they shadow no library.
    sys.path[:0] = folders
    try:
        with noting_imports(folders) if noun == "environment" else contextlib.nullcontext():
            return importlib.import_module(origin) if path is None else _import_file(path)
    except InputError:
        raise
    except Exception as error:
        if path is None and _is_missing(origin, error):
            raise InputError(
                f"there is no module {origin!r} in {workdir} or among the installed packages. "
                "Check its name, or give the file as path/to/file.py:Class."
            ) from None
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        raise InputError(f"importing {origin} failed with {type(error).__name__}: {error}{where}.") from None
    finally:
        for folder in folders:
            sys.path.remove(folder)
        sys.path.extend(folder for folder in folders if folder not in sys.path)


def _is_missing(module: str, error: Exception) -> bool:
    malformed = not module or module.startswith(".")
    return malformed or (isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."))


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    while (loaded := sys.modules.get(name)) is not None:
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name = f"_ars_env_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    # Dataclasses and "module:Class" entry points look their module up by name.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Not from cached bytecode, which misses an edit that keeps the file's size and its time in seconds.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
