"""`ars eval`"""

import json
from typing import Any

from ars.chatter import stdout_to_stderr
from ars.cli.parser import Parser, add_setting
from ars.cli.policy_flags import add_policy_flags
from ars.training.evaluation import EPISODES, SEED, SHARED_SETTINGS, evaluate
from ars.training.progress import short


def configure(parser: Parser) -> None:
    add_policy_flags(parser, SHARED_SETTINGS, "The environment (default: the policy's own).")
    parser.epilog = "Here --engine auto is the stock simulator, and fast takes the twin only where no other is fast."
    for setting in (EPISODES, SEED):
        add_setting(parser, setting)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")


def execute(arguments: dict[str, Any]) -> None:
    as_json = arguments.pop("json", False)
    with stdout_to_stderr():  # With --workers 0, the environment prints in this process.
        score = evaluate(**arguments)
    if as_json:
        print(json.dumps({"mean": score.mean, "std": score.std, "returns": score.returns, "lengths": score.lengths}))
        return
    print(
        f"Return {short(score.mean)} +- {short(score.std)} over {len(score.returns):,} episodes "
        f"(from {short(min(score.returns))} to {short(max(score.returns))}), "
        f"mean length {sum(score.lengths) / len(score.lengths):,.0f}."
    )
