"""`ars export`"""

from typing import Any

from ars.cli.parser import Parser, add_setting
from ars.cli.policy_flags import add_policy_flags
from ars.exporting.api import EXPORT_SETTINGS, FORMAT, export


def configure(parser: Parser) -> None:
    add_setting(parser, FORMAT)
    parser.add_argument("--out", metavar="FILE", help="The file (default: policy.onnx, policy.py or matrix.npy).")
    add_policy_flags(parser, EXPORT_SETTINGS, "The environment, for another tool's file that holds only weights.")


def execute(arguments: dict[str, Any]) -> None:
    print(f"Wrote {export(**arguments)}")
