"""Finding a controller's code, which no policy file holds: the user gives it, or a run's settings name it."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from ars.common.errors import InputError
from ars.envs.naming import imported, names_file
from ars.policy.controller import Controller, controller_of
from ars.policy.core import Policy
from ars.policy.fitting import from_controller, with_code
from ars.policy.reading import FlatVector
from ars.runs.folder import CONFIG, holds_run
from ars.runs.manifest import read_manifest


def find_controller(given: Any) -> Controller:
    """From an object, a class, a function or the name of one."""
    if not isinstance(given, str):
        return controller_of(given)
    origin, _, attribute = given.rpartition(":")
    if names_file(given):  # So that the run can go on from another folder.
        given = f"{os.path.abspath(os.path.expanduser(origin))}:{attribute}"
    code = imported(given, "controller")
    if names_file(given):  # A worker may not be able to import the file.
        module = sys.modules.get(getattr(code, "__module__", ""))
        if getattr(module, "__file__", None) == given.rpartition(":")[0]:
            cloudpickle.register_pickle_by_value(module)
    return replace(controller_of(code), origin=given)


def first_policy(given: Any) -> Policy:
    """A controller at its initial parameters, to be trained."""
    controller = find_controller(given)
    if not controller.count:
        raise InputError(
            f"{controller.name} has no parameters to train. Give it a parameter_count, reset(params) and "
            "act(observation), or score it as it is with ars.evaluate."
        )
    return from_controller(controller)


def with_controller(opened: Policy | FlatVector, source: Any, given: Any) -> Policy | FlatVector:
    """A saved policy with the `given` code, or else with the code that its run, `source`, names."""
    if given is None and isinstance(opened, Policy) and opened.lacks_code:
        config = getattr(source, "config", {})
        if isinstance(source, str | os.PathLike) and holds_run(folder := Path(os.path.expanduser(source))):
            config = read_manifest(folder / CONFIG).values  # A run folder is trusted as a script is.
        given = config.get("controller")
    return opened if given is None else with_code(opened, find_controller(given))
