"""`ars eval`, `play` and `export`: the commands that open a saved policy."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from ars.api.evaluate import EPISODES, GRID, RECORD, SEED, SHARED_SETTINGS, Evaluation, evaluate
from ars.api.play import FPS, PLAY_EPISODES, PLAY_SETTINGS, WIDTH, play
from ars.cli.parser import Parser, add_setting
from ars.common.chatter import stdout_to_stderr
from ars.common.files import to_json, user_path
from ars.common.messages import aligned, note, short
from ars.common.options import settings_of
from ars.config.grid import label_of
from ars.config.settings import Settings
from ars.exporters.api import EXPORT_SETTINGS, FORMAT, export
from ars.training.summary import choice_of_policy


def add_policy_flags(parser: Parser, settings: Iterable[str], env_help: str) -> None:
    parser.usage = f"{parser.prog} POLICY [options]"
    parser.add_argument("policy", metavar="POLICY", help="A policy file, or a run folder.")
    parser.add_argument("--best", action="store_true", help="A run folder's best policy, not its latest.")
    shared = settings_of(Settings)
    add_setting(parser, shared["env"], help=env_help)
    for name in settings:
        add_setting(parser, shared[name])
    parser.epilog = "--hidden, --activation and --bias give the network of a file that is a flat vector."


def configure_eval(parser: Parser) -> None:
    add_policy_flags(parser, SHARED_SETTINGS, "The environment (default: the policy's own).")
    parser.epilog = "Here --engine auto is the stock simulator, and fast takes the twin only where no other is fast."
    for setting in (EPISODES, SEED, GRID, RECORD):
        add_setting(parser, setting)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, or with --grid a list of them.")


def run_eval(arguments: dict[str, Any]) -> None:
    as_json = arguments.pop("json", False)
    with stdout_to_stderr():  # With --workers 0, the environment prints in this process.
        score: Evaluation | list[Evaluation] = evaluate(**arguments)
    if as_json:
        print(to_json([_as_json(one) for one in score] if isinstance(score, list) else _as_json(score)))
    elif isinstance(score, list):
        print(*_grid_table(score), sep="\n")
    else:
        print(
            f"Return {short(score.mean)} +- {short(score.std)} over {len(score.returns):,} episodes "
            f"(from {short(min(score.returns))} to {short(max(score.returns))}), mean length {_length(score)}."
        )
        for key, value in score.info.items():
            print(f"{key}: {short(value)}")
    if "record" in arguments:
        note(f"Wrote {arguments['record']}")


def _as_json(score: Evaluation) -> dict[str, Any]:
    summary = {"mean": score.mean, "std": score.std, "returns": score.returns, "lengths": score.lengths}
    return score.point | summary | ({"info": score.info} if score.info else {})


def _grid_table(scores: list[Evaluation]) -> list[str]:
    keys = list(dict.fromkeys(key for score in scores for key in score.info))
    rows = [
        [label_of(one.point), short(one.mean), short(one.std), _length(one), *(short(one.info.get(k)) for k in keys)]
        for one in scores
    ]
    return aligned([["", "return", "std", "length", *keys], *rows])


def _length(score: Evaluation) -> str:
    return f"{sum(score.lengths) / len(score.lengths):,.0f}"


def configure_play(parser: Parser) -> None:
    parser.add_argument("--video", metavar="FILE", help="Record an .mp4 or a .gif, with no display.")
    parser.add_argument("--drive", action="store_true", help="Steer a walking robot with the keyboard.")
    for setting in (WIDTH, FPS, PLAY_EPISODES, SEED):
        add_setting(parser, setting)
    add_policy_flags(parser, PLAY_SETTINGS, "The environment (default: the policy's own).")


def run_play(arguments: dict[str, Any]) -> None:
    if "video" in arguments and sys.stderr.isatty():
        note("Recording. A smaller --width or --fps takes less time.")
    playback = play(**arguments)
    for number, (total, length) in enumerate(zip(playback.returns, playback.lengths, strict=True), start=1):
        print(f"Episode {number}: return {short(total)} in {length:,} steps.")
    if playback.video is not None:
        print(f"Wrote {playback.video}")


def configure_export(parser: Parser) -> None:
    add_setting(parser, FORMAT)
    parser.add_argument("--out", metavar="FILE", help="The file (default: policy.onnx, .py or .h, or matrix.npy).")
    add_policy_flags(parser, EXPORT_SETTINGS, "The environment, for another tool's file that holds only weights.")


def run_export(arguments: dict[str, Any]) -> None:
    print(f"Wrote {export(**arguments)}")
    if (source := user_path(arguments["policy"], "a policy")).is_dir():
        print(*choice_of_policy(source, arguments.get("best", False)), sep="\n")
