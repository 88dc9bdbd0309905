"""`ars eval`, `play` and `export`: the commands that open a saved policy."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import Any

from ars.api.evaluate import EPISODES, SEED, SHARED_SETTINGS, evaluate
from ars.api.play import FPS, PLAY_EPISODES, PLAY_SETTINGS, WIDTH, play
from ars.chatter import stdout_to_stderr
from ars.cli.parser import Parser, add_setting
from ars.config.settings import Settings
from ars.exporters.api import EXPORT_SETTINGS, FORMAT, export
from ars.messages import note, short
from ars.options import settings_of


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
    for setting in (EPISODES, SEED):
        add_setting(parser, setting)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")


def run_eval(arguments: dict[str, Any]) -> None:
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


def configure_play(parser: Parser) -> None:
    parser.add_argument("--video", metavar="FILE", help="Record an .mp4 or a .gif, with no display.")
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
