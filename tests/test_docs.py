"""The manual is true: its examples run, its flags exist and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from ars.cli import COMMANDS, command_parser

PAGES = [ROOT / "README.md", ROOT / "policies" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def execute(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path}, timeout=280)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_flags_exist_and_links_resolve(page):
    text = page.read_text()
    for command, rest in re.findall(r"(?:^|`|&& )ars (\w+)([^`\n#&]*)", text, re.MULTILINE):
        if command in COMMANDS:
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= command_parser(command)._option_string_actions.keys()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readmes_examples_run():
    Path("policies").symlink_to(ROOT / "policies")
    lines = [line.split("&& ")[-1] for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("ars ")]
    assert "Evaluation return" in execute("bash", "-ec", "\n".join(commands))
    assert execute(sys.executable, "-c", "\n".join(blocks("README.md", "python")))


def test_the_training_and_environment_examples_run():
    assert execute(sys.executable, "-c", *blocks("docs/training.md", "python"))
    Path("reach.py").write_text(*blocks("docs/environments.md", "python"))
    report = execute("bash", "-ec", *blocks("docs/environments.md", "sh"))
    assert "Fit to train on" in report
    assert float(re.search(r"Evaluation return (\S+)", report)[1]) > -8  # Standing still scores about -38.
