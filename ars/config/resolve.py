"""Resolving settings: flags beat a config file, which beats a saved policy, which beats the preset."""

from __future__ import annotations

import math
import secrets
from collections.abc import Collection
from typing import Any

from ars.config.plan import Plan, checked_values, known_settings, plan_of
from ars.config.presets import preset_values, shrinking_settings
from ars.config.settings import BUDGETS, DEFAULT_ITERATIONS, POLICY, Settings
from ars.errors import InputError
from ars.options import Setting, flag
from ars.policy.core import Policy
from ars.policy.reading import FlatVector

_GENERAL_PRESET_WIDTH = 4


def new_plan(
    chosen: dict[str, Any], start: Policy | FlatVector | None, inherited: dict[str, Any], on_twin: bool = False
) -> tuple[Plan, str]:
    """A new run's plan from the user's checked values, and the name of its preset.

    `inherited` is what the starting policy remembers of the environment.
    """
    algo = chosen.get("algo", Settings.algo)
    known = known_settings(algo)
    values, preset_name = preset_values(algo, chosen.get("preset", Settings.preset), chosen["env"], on_twin)
    values = checked_values(values, algo, "the preset")
    if start is not None:
        values = (
            {
                name: value
                for name, value in values.items()
                if not (known[name].option.curriculum or known[name].option.group == POLICY)
            }
            | _policy_values(start)
            | inherited
        )
    if any(chosen.get(name) is not None for name in BUDGETS):
        values |= dict.fromkeys(BUDGETS)
    if "eval_every" in chosen:
        values["eval_timesteps"] = None
    if chosen.get("eval_every") == 0 and not chosen.get("eval_timesteps"):
        values["target"] = None
    if start is None and "hidden" in chosen and bool(chosen["hidden"]) != bool(values.get("hidden")):
        values["bias"] = None  # The preset spoke of the other kind of network.
    if chosen.get("workers") == 0:
        values["episode_timeout"] = None  # There is no worker to replace.
    if start is None and "env_kwargs" in chosen:
        chosen = chosen | {"env_kwargs": values.get("env_kwargs", {}) | chosen["env_kwargs"]}
    # None leaves a budget unchosen, where for other settings it is a value.
    chosen = {name: value for name, value in chosen.items() if value is not None or name not in BUDGETS}
    defaults = {name: setting.default for name, setting in known.items()}
    values = overlaid(defaults | values, chosen, known, ())
    if values["seed"] is None:
        values["seed"] = secrets.randbelow(2**31)
    if all(values[name] is None for name in BUDGETS):
        values["iterations"] = DEFAULT_ITERATIONS
    return plan_of(values, chosen), preset_name


def fitted_to_width(plan: Plan, inputs: int, on_twin: bool) -> Plan:
    """A perturbation moves a unit by the noise times the root of its fan-in, so general presets shrink by that."""
    settings, values = plan.settings, plan.values()
    factor = min(1.0, math.sqrt(_GENERAL_PRESET_WIDTH / max((inputs, *settings.hidden))))
    for name in shrinking_settings(settings.algo, settings.preset, settings.env, on_twin) - plan.given:
        values[name] = float(f"{values[name] * factor:.2g}")
    return plan_of(values, plan.given)


def changed_plan(plan: Plan, changes: dict[str, Any], spent_budgets: Collection[str]) -> Plan:
    """A running plan with checked changes. A new budget replaces those that are spent or were not chosen."""
    known, values = known_settings(plan.settings.algo), plan.values()
    changes = {name: value for name, value in changes.items() if value is not None or name != "seed"}
    for name, value in changes.items():
        if known[name].option.fixed and value != values[name]:
            raise InputError(
                f"{flag(name)} cannot change within a run, and this one has {values[name]!r:.80}. "
                "Start a new run; --policy carries the weights over."
            )
    given = plan.given
    if "eval_every" in changes and "eval_timesteps" not in given:
        values["eval_timesteps"] = None
    if changes.get("eval_every") == 0 and not (values | changes)["eval_timesteps"] and "target" not in given:
        values["target"] = None
    if changes.get("workers") == 0 and "episode_timeout" not in given:
        values["episode_timeout"] = None
    if any(changes.get(name) is not None for name in BUDGETS):
        replaced = {name for name in BUDGETS if name in spent_budgets or name not in given}
        values, given = values | dict.fromkeys(replaced), given - replaced
    return plan_of(overlaid(values, changes, known, given), given | changes.keys())


def overlaid(
    values: dict[str, Any], chosen: dict[str, Any], known: dict[str, Setting], given: Collection[str]
) -> dict[str, Any]:
    """`chosen` over `values`. A setting that was never `given` keeps its ratio to the one it scales with."""
    result = values | chosen
    for name, setting in known.items():
        leader = setting.option.scales_with
        if leader in chosen and name not in chosen and name not in given and values.get(name) is not None:
            result[name] = max(1, values[name] * chosen[leader] // values[leader])
    return result


def _policy_values(start: Policy | FlatVector) -> dict[str, Any]:
    if isinstance(start, FlatVector):
        return {"normalize": False, "action_mapping": "clip", "obs_clip": start.normalizer and start.normalizer.clip}
    return {
        "hidden": start.network.hidden,
        "activation": start.network.activation,
        "bias": start.network.bias,
        "action_mapping": start.actions.mapping,
        "action_bins": start.actions.bins,
        "normalize": start.normalizer.enabled,
        "variance_floor": start.normalizer.variance_floor,
        "obs_clip": start.normalizer.clip,
    }
