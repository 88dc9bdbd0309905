"""`ars plot`"""

from typing import Any

from ars.cli.parser import Parser, add_setting
from ars.training.plotting import METRIC, X, plot

_DEFAULT_OUT = "curves.png"


def configure(parser: Parser) -> None:
    parser.usage = "ars plot RUN... [options]"
    parser.add_argument("runs", metavar="RUN", nargs="+", help="Run folders, or folders of them. They may be running.")
    parser.add_argument("--out", metavar="FILE", help=f"A .png, .svg, .pdf or .jpg. [{_DEFAULT_OUT}]")
    add_setting(parser, X)
    add_setting(parser, METRIC)
    parser.add_argument("--csv", metavar="FILE", help="Write the curves as a table; without --out, only that.")
    parser.epilog = "Runs that differ only in seed become a median, with a band between the quartiles."


def execute(arguments: dict[str, Any]) -> None:
    if "csv" not in arguments:
        arguments.setdefault("out", _DEFAULT_OUT)
    plot(**arguments)
    for name in ("out", "csv"):
        if name in arguments:
            print(f"Wrote {arguments[name]}")
