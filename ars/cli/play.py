"""`ars play`"""

import sys
from typing import Any

from ars.cli.parser import Parser, add_setting
from ars.cli.policy_flags import add_policy_flags
from ars.messages import note
from ars.training.evaluation import SEED
from ars.training.playing import FPS, PLAY_EPISODES, PLAY_SETTINGS, WIDTH, play
from ars.training.progress import short


def configure(parser: Parser) -> None:
    parser.add_argument("--video", metavar="FILE", help="Record an .mp4 or a .gif, with no display.")
    for setting in (WIDTH, FPS, PLAY_EPISODES, SEED):
        add_setting(parser, setting)
    add_policy_flags(parser, PLAY_SETTINGS, "The environment (default: the policy's own).")


def execute(arguments: dict[str, Any]) -> None:
    if "video" in arguments and sys.stderr.isatty():
        note("Recording. A smaller --width or --fps takes less time.")
    playback = play(**arguments)
    for number, (total, length) in enumerate(zip(playback.returns, playback.lengths, strict=True), start=1):
        print(f"Episode {number}: return {short(total)} in {length:,} steps.")
    if playback.video is not None:
        print(f"Wrote {playback.video}")
