"""Which value of a setting wins. No other module decides that.

From the strongest: flags or keywords, a config file, and then either the run that is being changed or, for a new one,
the starting policy, the preset and the defaults.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.algorithms.base import Algorithm
from ars.common.errors import InputError
from ars.common.options import Additions, Setting, flag, settings_of
from ars.config.algorithm_choice import AUTO, build_algorithm, built_in_base, find_algorithm, redeclared_settings
from ars.config.plan import Plan, checked_values, known_settings, plan_of
from ars.config.presets import is_general, preset_values, shrinking_settings
from ars.config.settings import BUDGETS, DEFAULT_ITERATIONS, DEFAULT_PATIENCE, POLICY, Settings
from ars.policy.controller import Controller, is_controller
from ars.policy.core import Policy
from ars.policy.reading import FlatVector
from ars.tasks import WALKING
from ars.workers.streams import drawn_seed

_GENERAL_PRESET_WIDTH = 4
TUNED_ALGORITHMS = ("ars", "pgpe", AUTO)
TUNED_SETTINGS = frozenset(
    {"directions", "top", "noise", "radius", "step_size", "step_size_decay", "noise_decay", "decay_timesteps"}
    | {"reward_weights", "fade_timesteps", "shift", "horizon_start", "horizon_timesteps", "starts", "round_timesteps"}
)


@dataclass(frozen=True)
class NewRun:
    """What lies under the user's choices in a new run, besides the defaults."""

    on_twin: bool = False  # Whether to take the preset's table for the twin.
    policy: Policy | FlatVector | None = None  # The one to start from.
    inherited: dict[str, Any] = field(default_factory=dict)  # What that policy remembers of the environment.
    task: str | None = None  # The name that the environment's preset goes by.
    may_tune: bool = True  # Not if the user has handed over an algorithm.


@dataclass(frozen=True)
class OngoingRun:
    """What lies under the user's changes in `resume` and `Trainer.set`."""

    plan: Plan
    spent_budgets: Collection[str] = ()


def resolve(chosen: dict[str, Any], base: NewRun | OngoingRun) -> Plan:
    """The plan in which the user's checked values, `chosen`, are laid over `base`."""
    if isinstance(base, OngoingRun):
        chosen = {name: value for name, value in chosen.items() if value is not None or name != "seed"}
        _refuse_fixed(chosen, base.plan)
        return _changed(base.plan, chosen, base.spent_budgets)

    algo, preset, env = chosen.get("algo", Settings.algo), chosen.get("preset", Settings.preset), base.task
    family, own_defaults = built_in_base(algo), redeclared_settings(algo)
    if algo == AUTO and env != WALKING:
        env = None  # A task's own table is for one algorithm and network.
    from_preset, preset_name = preset_values(family, preset, env, base.on_twin)
    from_preset = {name: value for name, value in from_preset.items() if name not in own_defaults}
    if chosen["env"] != (env if preset in ("auto", "paper") else preset):
        from_preset.pop("env_kwargs", None)  # Only the task itself is known to take them.
    values = _starting_values(algo, checked_values(from_preset, algo, "the preset"), base)
    if base.policy is None and "hidden" in chosen and bool(chosen["hidden"]) != bool(values["hidden"]):
        values["bias"] = None  # The preset's value was meant for the other kind of network.
    if base.policy is None and "env_kwargs" in chosen:
        chosen = chosen | {"env_kwargs": values["env_kwargs"] | chosen["env_kwargs"]}
    # None leaves a budget unchosen, where for other settings it is a value.
    chosen = {name: value for name, value in chosen.items() if value is not None or name not in BUDGETS}
    values, given = _laid_over(values, chosen, frozenset(), ())
    tunes = _tunes(values, given, base, is_general(family, preset, env, base.on_twin))
    if tunes and not _sets_a_budget(chosen):
        values |= dict.fromkeys(BUDGETS) | {"patience": DEFAULT_PATIENCE}
    if algo == AUTO and not tunes:
        values["algo"] = _algorithm_without_race(values, base)
    if values["seed"] is None:
        values["seed"] = drawn_seed()
    if all(values[name] is None for name in BUDGETS):
        values["iterations"] = DEFAULT_ITERATIONS
    return replace(
        plan_of(values, given),
        preset_name=preset_name,
        needs_twin=preset_name != preset_values(family, preset, env)[1],
        shrinking=frozenset(shrinking_settings(family, preset, env, base.on_twin) - given - own_defaults),
        tunes=tunes,
    )


def _changed(plan: Plan, chosen: dict[str, Any], spent_budgets: Collection[str]) -> Plan:
    known, values = known_settings(plan.settings.algo), plan.values()
    chosen = {name: value for name, value in chosen.items() if not (name in plan.tuned and known[name].option.fixed)}
    if "reward_weights" in chosen.keys() & plan.tuned.keys():
        values["reward_weights"] = {}  # The user's terms may be the same parts of the reward under other names.
    values, given = _laid_over(values, chosen, plan.given, spent_budgets)
    tuned = {name: values[name] for name in plan.tuned if name not in given}
    return replace(plan_of(values, given), tuned=tuned)


def _tunes(values: dict[str, Any], given: frozenset[str], base: NewRun, has_general_preset: bool) -> bool:
    """Whether a new run fits its settings to the task. A run's config.json may have given them all."""
    is_new_network = base.policy is None and values["controller"] is None
    if not (base.may_tune and has_general_preset and is_new_network and values["algo"] in TUNED_ALGORITHMS):
        return False
    return values["algo"] == AUTO or bool(TUNED_SETTINGS & values.keys() - given)


def _algorithm_without_race(values: dict[str, Any], base: NewRun) -> str:
    if base.task == WALKING and values["preset"] == "auto":
        return Settings.algo  # The walking task is made for it.
    other = "--policy" if base.policy is not None else "--controller" if values["controller"] else "--preset"
    raise InputError(f"--algo {AUTO} races new networks under settings of its own. Leave {other} out, or name an algo.")


def with_choices(plan: Plan, choices: dict[str, Any]) -> Plan:
    """The plan of a search that tries these values. What the user has given since still wins."""
    if not choices:
        return plan
    values, known = plan.values(), known_settings(choices.get("algo", plan.settings.algo))
    if choices.get("algo", values["algo"]) != values["algo"]:
        values = {name: values[name] for name in values if name in plan.given or name in settings_of(Settings)}
    given = plan.given & values.keys()
    tuned = {name: choices[name] for name in choices if not given & {name, known[name].option.scales_with}}
    own = plan_of(values | tuned, plan.given)
    return replace(own, tuned={name: value for name, value in own.values().items() if name in tuned})


def chosen_values(
    keywords: dict[str, Any],
    from_file: dict[str, Any],
    given_in_run: Collection[str] | None = None,
    tuned_in_run: Collection[str] = (),
) -> dict[str, Any]:
    """The user's own checked values: the keywords, laid over those of a config file.

    If the file is a run's config.json, `given_in_run` names the settings that its user chose. The rest give way as a
    preset's do, and those that it tuned are tuned again.
    """
    from_file = _to_tune_again(from_file, keywords, {*tuned_in_run}, given_in_run or ())
    algo = find_algorithm(keywords.get("algo") or from_file.get("algo", Settings.algo))
    if algo not in ALGORITHMS:  # Reading a file runs no code, so the class's own settings are still unchecked.
        keywords, from_file = keywords | {"algo": algo}, checked_values(from_file, algo, "the config file")
    keywords = checked_values(keywords, algo)
    if is_controller(start := keywords.get("policy")) and not isinstance(start, Policy):
        keywords = {"controller": keywords.pop("policy")} | keywords
    if given_in_run is not None:
        if _sets_a_budget(keywords):
            from_file = from_file | dict.fromkeys(BUDGETS)
        if keywords.get("policy") is not None:
            from_file = {name: value for name, value in from_file.items() if name in (*given_in_run, "algo")}
        from_file = _overlaid(from_file, keywords, known_settings(algo), given_in_run)
        from_file = {name: value for name, value in from_file.items() if name not in ("logdir", "quiet", "ray_address")}
    return _merged(from_file, keywords)


def _to_tune_again(
    from_file: dict[str, Any], keywords: dict[str, Any], tuned: set[str], given: Collection[str]
) -> dict[str, Any]:
    """A run's values without those that it tuned. If the keywords rule tuning out, its winner's values stay."""
    if keywords.get("policy") is not None or keywords.get("preset") in ("none", "paper"):
        tuned &= {"starts", "round_timesteps"}
    elif keywords.get("algo", AUTO) != AUTO:
        tuned -= {"algo", "hidden", "recurrent"}
    kept = {name: value for name, value in from_file.items() if name not in tuned}
    if "algo" not in tuned:
        return kept
    return {name: kept[name] for name in kept if name in given or name in settings_of(Settings)} | {"algo": AUTO}


def with_algorithm(keywords: dict[str, Any], algo: Any) -> dict[str, Any]:
    """The keywords, and those that an `algo` argument stands for, whether it is a name, a class or an instance."""
    if algo is None:
        return keywords
    name = find_algorithm(algo)
    if not isinstance(algo, Algorithm):
        return keywords | {"algo": name}
    if twice := sorted(algo.values().keys() & keywords.keys()):
        raise InputError(f"{flag(twice[0])} belongs in {type(algo).__name__}(...), since you pass one.")
    return keywords | {"algo": name, **algo.values()}


def saved_plan(values: dict[str, Any], given: Collection[str], tuned: Collection[str], folder: Path) -> Plan:
    """The plan in a run's config.json. Three flags are not resumed: the display or the cluster may be gone by now."""
    plan = plan_of(values | {"logdir": str(folder), "quiet": False, "render": False, "ray_address": None}, given)
    return replace(plan, tuned={name: value for name, value in plan.values().items() if name in tuned})


def function_plan(chosen: dict[str, Any]) -> Plan:
    """The plan of `maximize`, which has no environment and therefore no preset."""
    # ES's decay would pull the answer away from the maximum.
    values = ({"weight_decay": 0.0} if chosen["algo"] == "es" else {}) | chosen
    if values.get("iterations") is None and values.get("minutes") is None:
        values["iterations"] = DEFAULT_ITERATIONS
    if values.get("seed") is None:
        values["seed"] = drawn_seed()
    return plan_of(values, chosen)


def fitted_to_width(plan: Plan, inputs: int) -> Plan:
    """A perturbation moves a unit by the noise times the root of its fan-in, so general presets shrink by that."""
    settings = plan.settings
    fan_in = max((inputs * settings.history + settings.recurrent, *settings.hidden))
    factor = 1.0 if settings.controller is not None else min(1.0, math.sqrt(_GENERAL_PRESET_WIDTH / fan_in))
    shrunk = {name: float(f"{getattr(plan.algorithm, name) * factor:.2g}") for name in plan.shrinking}
    return replace(with_algorithm_values(plan, shrunk), shrinking=frozenset())


def adapted_names(plan: Plan, fittable: Collection[str]) -> tuple[str, ...]:
    """The settings that a run from a policy may lower. `auto` is those that can be fitted and were not given."""
    if plan.settings.adapt != ("auto",):
        return plan.settings.adapt
    free = [name for name in fittable if name not in plan.given]
    if plan.settings.preset in ("none", "paper") or (fittable and not free):  # The user wants exactly this search.
        return ()
    return (*free, *["normalize"] * ("normalize" not in plan.given))


def with_algorithm_values(plan: Plan, values: dict[str, float]) -> Plan:
    return replace(plan, algorithm=build_algorithm(plan.settings.algo, plan.algorithm.values() | values))


def _starting_values(algo: str, from_preset: dict[str, Any], base: NewRun) -> dict[str, Any]:
    known = known_settings(algo)
    defaults = {name: setting.default for name, setting in known.items()}
    if base.policy is None:
        return defaults | from_preset
    kept = {
        name: value
        for name, value in from_preset.items()
        if not (known[name].option.curriculum or known[name].option.group == POLICY)
    }
    return defaults | kept | _policy_values(base.policy) | base.inherited


def _laid_over(
    values: dict[str, Any], chosen: dict[str, Any], given: frozenset[str], spent_budgets: Collection[str]
) -> tuple[dict[str, Any], frozenset[str]]:
    """The values and the names that the user has given, after `chosen`. What was never given makes way for it."""
    values = dict(values)
    if "eval_every" in chosen and "eval_timesteps" not in given:
        values["eval_timesteps"] = None
    if chosen.get("eval_every") == 0 and not (values | chosen)["eval_timesteps"] and "target" not in given:
        values["target"] = None
    if chosen.get("workers") == 0 and "episode_timeout" not in given:
        values["episode_timeout"] = None  # There is no worker to replace.
    if _sets_a_budget(chosen):
        replaced = {name for name in BUDGETS if name in spent_budgets or name not in given}
        values, given = values | dict.fromkeys(replaced), given - replaced
    return _overlaid(values, chosen, known_settings(chosen.get("algo", values["algo"])), given), given.union(chosen)


def _refuse_fixed(changes: dict[str, Any], plan: Plan) -> None:
    known, values = known_settings(plan.settings.algo), plan.values()
    for name, value in changes.items():
        if known[name].option.fixed and value != values[name]:
            raise InputError(
                f"{flag(name)} cannot change within a run, and this one has {values[name]!r:.80}. "
                "Start a new run; --policy carries the weights over."
            )


def _sets_a_budget(chosen: dict[str, Any]) -> bool:
    return any(chosen.get(name) is not None for name in BUDGETS)


def _merged(values: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    added = [name for name in chosen.keys() & values.keys() if isinstance(chosen[name], Additions)]
    return values | chosen | {name: values[name] | chosen[name] for name in added}


def _overlaid(
    values: dict[str, Any], chosen: dict[str, Any], known: dict[str, Setting], given: Collection[str]
) -> dict[str, Any]:
    """`chosen` over `values`. A setting that was never `given` keeps its ratio to the one it scales with."""
    result = _merged(values, chosen)
    if "adapt" in values and "adapt" not in chosen:
        result["adapt"] = tuple(name for name in values["adapt"] if name not in chosen)
    for name, setting in known.items():
        leader = setting.option.scales_with
        if leader in chosen and name not in chosen and name not in given and values.get(name) is not None:
            result[name] = max(1, values[name] * chosen[leader] // values[leader])
    return result


def _policy_values(start: Policy | FlatVector) -> dict[str, Any]:
    if isinstance(start, FlatVector):
        return {"normalize": False, "action_mapping": "clip", "obs_clip": start.normalizer and start.normalizer.clip}
    network = start.network
    return {
        "controller": (network.origin or network.code) if isinstance(network, Controller) else None,
        "history": network.history,
        "recurrent": network.recurrent,
        "action_filter": start.actions.filter,
        "hidden": start.network.hidden,
        "activation": start.network.activation,
        "bias": start.network.bias,
        "action_mapping": start.actions.mapping,
        "action_bins": start.actions.bins,
        "normalize": start.normalizer.enabled,
        "variance_floor": start.normalizer.variance_floor,
        "obs_clip": start.normalizer.clip,
        "task_version": start.task_version,
    }
