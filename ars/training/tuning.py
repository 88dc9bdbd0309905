"""What a user is told of a run that tunes itself."""

from __future__ import annotations

from ars.common.messages import note
from ars.config.plan import Plan
from ars.rollout.jobs import TRACED_ALIVE, TRACED_COST
from ars.runs.checkpoint import Checkpoint
from ars.training import race
from ars.training.survey import Survey

_PARTS = {TRACED_ALIVE: "alive bonus", TRACED_COST: "action cost"}


def note_start(plan: Plan, found: Survey, run: Checkpoint) -> None:
    if plan.settings.quiet or not race.is_on(run):
        return note_choice(plan, run)
    parts = [f"an {_PARTS[term]}" for term in found.engine.traced_terms]
    if found.bonus and TRACED_ALIVE not in found.engine.traced_terms:
        parts.append(f"{found.bonus:.3g} a step for doing nothing")
    has = f"the reward has {' and '.join(parts)}; " if parts else ""
    return note(f"tuning       {has}{len(run.searches)} searches race in turns (--starts 1 takes the first)")


def note_choice(plan: Plan, run: Checkpoint) -> None:
    tuned = plan.tuned
    chosen = [f"{tuned['algo']} with a network of {run.state.policy.network}"] if "algo" in tuned else []
    chosen += [f"{name} {tuned[name]:.3g}" for name in ("noise", "radius", "step_size", "shift") if tuned.get(name)]
    if weights := tuned.get("reward_weights"):
        chosen.append(
            " and ".join(f"{weight:g} of the {_PARTS[term]}" for term, weight in weights.items()) + " at first"
        )
    elif "shift" in tuned and not tuned["shift"]:
        chosen.append("the reward as it is")
    if tuned.get("horizon_start"):
        chosen.append(f"episodes that grow from {tuned['horizon_start']:,} steps")
    if chosen and not plan.settings.quiet:
        note(f"tuned        {', '.join(chosen)}")
