"""The manual is true: its examples run, its flags exist and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, call_ars

from ars.cli import COMMANDS, command_parser
from ars.pool import opening

PAGES = [ROOT / "README.md", ROOT / "policies" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_current():
    for page, write in runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["PAGES"].items():
        assert page.read_text() == write(), "run python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_flags_exist_and_links_resolve(page):
    text = page.read_text()
    for command, rest in re.findall(r"(?:^|`|&& )ars (\w+)([^`\n#&]*)", text, re.MULTILINE):
        if command in COMMANDS and not re.search(r"--algo \S+\.py:", rest):  # Such an algorithm adds flags.
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= command_parser(command)._option_string_actions.keys()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def shortened(command, page):
    """The same command with a tiny budget. The last of a repeated flag counts."""
    verb = command.split()[1]
    tiny = {
        "train": "--iterations 2 --eval-episodes 1 --episode-length 20",
        "resume": "--iterations 4",
        "sweep": "--timesteps 2000 --seeds 0-1 --final-episodes 1 --episode-length 20"
        + " --trials 2" * ("trials" in command),
        "eval": "--episodes 1",
        "play": "--width 64 --episode-length 5" + " --video window.gif" * ("--video" not in command),
    }
    workers = " --workers 0" * (verb in ("train", "resume", "eval", "sweep", "compare"))
    # Each variant of a model would be compiled. The README has the same models on the twin.
    engine = " --engine gym --directions 4" * (verb == "train" and page.name in ("robots.md", "training.md"))
    return shlex.split(f"{command.partition('#')[0]} {tiny.get(verb, '')}{workers}{engine}")[1:]


def wording(text):
    """Without what depends on the machine: figures, the folder and where lines break."""
    return " ".join(re.sub(r"\d[\d,]*", "", text.replace(f"{Path.cwd()}{os.sep}", "")).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setattr(opening, "usable_cores", lambda: 1)
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    for folder in ("policies", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    last = None
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        before, last = last, None
        if language == "sh":
            for line in (line.split("&& ")[-1] for line in block.splitlines()):
                if line.startswith("ars "):
                    last = call_ars(*shortened(line, page))
        elif language == "text" and before and before.args[0] == "check":
            assert wording(block) in wording(before.stdout)
        elif language == "c" and shutil.which("cc"):
            Path("main.c").write_text(block + "int main(void) { return start(); }")
            subprocess.run("cc -std=c99 -Wall -Wextra -Werror main.c -lm && ./a.out", shell=True, check=True)
        elif name := re.match(r"# (\w+\.py)\n", block):
            Path(name[1]).write_text(block)
        elif language == "python":
            Path("example.py").write_text(block)
            runpy.run_path("example.py", run_name="__main__")
