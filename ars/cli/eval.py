"""`ars eval`"""

import json
from typing import Any

from ars.cli.parser import Parser, add_setting
from ars.envs.chatter import stdout_to_stderr
from ars.options import settings_of
from ars.training.evaluation import EPISODES, SEED, SHARED_SETTINGS, evaluate
from ars.training.progress import short
from ars.training.settings import Settings


def configure(parser: Parser) -> None:
    parser.usage = "ars eval POLICY [options]"
    parser.add_argument("policy", metavar="POLICY", help="A policy file, or a run folder.")
    parser.add_argument("--best", action="store_true", help="A run folder's best policy, not its latest.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    shared = settings_of(Settings)
    add_setting(parser, shared["env"], help="The environment (default: the policy's own).")
    for setting in (EPISODES, SEED, *(shared[name] for name in SHARED_SETTINGS)):
        add_setting(parser, setting)
    parser.epilog = "--hidden, --activation and --bias give the network of a file that is a flat vector."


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
