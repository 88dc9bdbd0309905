"""The searches that a run races, as values of the tuned settings. Nothing here knows which task it is."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from ars.common.options import settings_of
from ars.config.algorithm_choice import AUTO, class_of
from ars.config.plan import Plan
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.policy.network import Network
from ars.rollout.jobs import TRACED_ALIVE, TRACED_COST
from ars.runs.checkpoint import Entry
from ars.training.survey import Survey


class Weighting(NamedTuple):
    alive: float  # The weights at the start.
    cost: float
    short: bool  # Whether the episodes start short.
    fade: int = 16  # The first rounds that the weights take to reach 1.


# With the whole bonus a walker learns to stand, with none it may dive, and with the whole cost it may never try.
BOLD = Weighting(alive=0.2, cost=0, short=True)
CAREFUL = Weighting(alive=0.3, cost=0.2, short=True)
BRISK = CAREFUL._replace(fade=2)  # A network can learn to save while it learns to move.
THRIFTY = Weighting(alive=0, cost=1, short=False, fade=24)
PLAIN = Weighting(alive=1, cost=1, short=False)


class Recipe(NamedTuple):
    weighting: Weighting
    shake: float  # The noise, as the standard deviation that it gives an output.
    algo: str = "ars"
    hidden: tuple[int, ...] = ()
    recurrent: int = 0
    top: float = 0.5  # The share of ARS's directions that count. Under 1, it learns only from the easier resets.


# In the order in which they are entered, so a smaller race has the first few.
_ON_TWIN = (
    Recipe(BOLD, 0.4),
    Recipe(CAREFUL, 0.14),
    Recipe(PLAIN, 0.2, top=1),
    Recipe(THRIFTY, 0.12),
    Recipe(CAREFUL, 0.3),
    Recipe(BOLD, 0.6),
    Recipe(THRIFTY, 0.25),
    Recipe(PLAIN, 1.0),
    *(Recipe(BOLD, shake) for shake in (0.25, 0.45, 0.5)),
    *(Recipe(THRIFTY, shake) for shake in (0.1, 0.15, 0.3)),
    *(Recipe(CAREFUL, shake) for shake in (0.12, 0.2)),
)
_OFF_TWIN = (Recipe(CAREFUL, 0.3), Recipe(PLAIN, 0.8))
_WITH_MEMORY, _SMALL = Recipe(BRISK, 0.3, "pgpe", (16,), 8), Recipe(THRIFTY, 0.25, "pgpe", (16,))
_NETWORKS = (
    _WITH_MEMORY,
    Recipe(PLAIN, 0.6, "pgpe", (32,)),
    Recipe(CAREFUL, 0.14),
    _SMALL,
    *(_WITH_MEMORY, _WITH_MEMORY._replace(weighting=CAREFUL), _WITH_MEMORY, _SMALL) * 2,
    _WITH_MEMORY,
    _WITH_MEMORY,
    _SMALL,
    Recipe(PLAIN, 0.3, "pgpe", (32,)),
)

_DIRECTIONS_ON_TWIN, _DIRECTIONS = 64, 16
_ROUND_ON_TWIN, _ROUND = 3_000_000, 150_000  # In steps, unless this many iterations take fewer:
_ITERATIONS_IN_ROUND = 100
_PARAMETERS_FOR_WHOLE_ROUND, _LEAST_SHARE = 40, 0.25  # A smaller policy learns in fewer steps.
_OPERATIONS_IN_RACE = 1e13  # As `compiler/work.py` counts them. A core does about 7e10 in a second.
_MORE_FOR_AUTO = 2  # The factor on a round, since a network learns more slowly. Its race may cost the square of it.
# In first rounds.
_GROWTH, _DECAY = 16, 24  # Of short episodes, and of the noise and the step.
_FEWEST_FOR_LONG_SCHEDULES = 8  # Of searches. Where fewer can be afforded, the schedules are half as long.
SCHEDULE_OFF_TWIN = _DECAY * _ROUND // 2
_SHORT_SHARE, _SHORTEST = 5, 50  # Episodes start at a fifth of their length, if that has so many steps.
_EVEN_SHAKE = 0.15  # Here the step equals the noise. It grows only as the noise's root.
_STEP_PER_RADIUS = 0.07
_DECAYS = {"step_size_decay": 0.25, "noise_decay": 0.5}


def entries(plan: Plan, found: Survey, network: Network) -> list[Entry]:
    """Each has a value for every tuned setting. `network` is the one that the settings describe."""
    on_twin, chooses = found.engine.name == TWIN, plan.settings.algo == AUTO
    directions = _value(plan, "directions", _DIRECTIONS_ON_TWIN if on_twin else _DIRECTIONS)
    steps = 2 * directions * plan.settings.episodes_per_direction * found.horizon
    longer = _MORE_FOR_AUTO if chooses else 1
    share = min(1.0, max(_LEAST_SHARE, network.size / _PARAMETERS_FOR_WHOLE_ROUND)) if on_twin else 1.0
    unit = longer * min(round(share * (_ROUND_ON_TWIN if on_twin else _ROUND)), _ITERATIONS_IN_ROUND * steps)
    if chooses:
        recipes = list(_NETWORKS if on_twin else (*_OFF_TWIN, _NETWORKS[1]))
        recipes = [one if takes_what_was_given(plan, one.algo) else one._replace(algo="ars") for one in recipes]
    else:
        recipes = [one._replace(algo=plan.settings.algo) for one in (_ON_TWIN if on_twin else _OFF_TWIN)]
    if on_twin:
        while (
            len(recipes) > 2 and _cost(len(recipes)) * unit * found.engine.operations > _OPERATIONS_IN_RACE * longer**2
        ):
            recipes = recipes[: len(recipes) // 2]

    shared: dict[str, Any] = {"directions": directions, "round_timesteps": unit, **_DECAYS}
    if len(recipes) < _FEWEST_FOR_LONG_SCHEDULES:
        unit //= 2
    shared["decay_timesteps"] = _DECAY * unit
    heats: list[dict[str, Any]] = []
    result: list[Entry] = []
    for recipe in recipes:
        heat = _reward(plan, found, recipe.weighting, unit) | _horizon(plan, found, recipe.weighting, unit)
        if chooses:
            heat |= {"algo": recipe.algo} | _free(plan, {"hidden": recipe.hidden, "recurrent": recipe.recurrent})
        own = replace(network, **{name: heat[name] for name in heat.keys() & {"hidden", "recurrent"}})
        choices = _free(plan, shared | _scales(plan, found, recipe, own, directions)) | heat
        heats += [heat] * (heat not in heats)
        # Where steps are dear, another seed of the same search is not worth them.
        if on_twin or choices not in (one.choices for one in result):
            result.append(Entry(choices, heats.index(heat), shift_share=_shift_share(found, recipe.weighting)))
    if "starts" in plan.given:  # Several move together, in the rounds that --round-timesteps sets.
        choices = result[0].choices if plan.settings.starts == 1 else _without(result[0].choices, "round_timesteps")
        return [replace(result[0], choices=choices, heat=None)] * plan.settings.starts
    return [replace(entry, choices=entry.choices | {"starts": len(result)}) for entry in result]


def _cost(count: int) -> float:
    """Of a race of so many, in first rounds."""
    return count * (1 + (math.log2(count) - 1) / 2)


def reward_is_users(plan: Plan) -> bool:
    return bool(plan.given & {"reward_weights", "shift"} or plan.settings.shaping or plan.settings.clip_reward)


def _shift_share(found: Survey, weighting: Weighting) -> float:
    """Of the pay for doing nothing. It stands in for the weight where no alive bonus has been traced."""
    return 0.0 if TRACED_ALIVE in found.engine.traced_terms or not found.bonus else 1 - weighting.alive


def _reward(plan: Plan, found: Survey, weighting: Weighting, unit: int) -> dict[str, Any]:
    if reward_is_users(plan):
        return {}
    terms = found.engine.traced_terms
    # The part of the bonus that makes up for a steady loss stays, or it would pay to end the episode.
    weights = {TRACED_ALIVE: round(1 - (1 - weighting.alive) * found.spare, 2), TRACED_COST: weighting.cost}
    weights = {term: weight for term, weight in weights.items() if term in terms and weight != 1}
    shift = _shift_share(found, weighting) * found.bonus
    fade = unit * (weighting.fade if weights else 1)
    return _free(plan, {"reward_weights": weights, "fade_timesteps": fade, "shift": shift})


def _horizon(plan: Plan, found: Survey, weighting: Weighting, unit: int) -> dict[str, Any]:
    if "horizon_start" in plan.given:
        return {}
    start = found.horizon // _SHORT_SHARE
    start_or_none = start if weighting.short and start >= _SHORTEST else None
    return _free(plan, {"horizon_start": start_or_none, "horizon_timesteps": _GROWTH * unit})


def _scales(plan: Plan, found: Survey, recipe: Recipe, network: Network, directions: int) -> dict[str, Any]:
    """A perturbation moves a unit by the noise times the length of its input."""
    fan_in = max([found.input_power * network.history + network.recurrent + network.bias, *network.hidden]) or 1.0
    noise = recipe.shake / math.sqrt(fan_in)
    if recipe.algo == "pgpe":
        radius = _value(plan, "radius", _rounded(noise * math.sqrt(network.size)))
        return {"radius": radius, "step_size": _rounded(_STEP_PER_RADIUS * radius)}
    noise = _value(plan, "noise", _rounded(noise))
    top = 0.5 if plan.given & {"top", "directions"} else recipe.top
    step_size = _rounded(noise * math.sqrt(_EVEN_SHAKE / recipe.shake) * 2 * top)
    return {"noise": noise, "step_size": step_size, "top": max(1, int(top * directions))}


def takes_what_was_given(plan: Plan, algo: str) -> bool:
    return plan.given <= {*settings_of(Settings), *settings_of(class_of(algo))}


def _value(plan: Plan, name: str, tuned: Any) -> Any:
    return plan.values()[name] if name in plan.given else tuned


def _free(plan: Plan, values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in plan.given}


def _without(values: dict[str, Any], name: str) -> dict[str, Any]:
    return {other: value for other, value in values.items() if other != name}


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
