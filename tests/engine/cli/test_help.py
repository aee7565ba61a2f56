import re
import shlex
import tomllib

import pytest
from blind_support import command_line
from support import ROOT

from harness.cli.help import COMMANDS, COMMANDS_BY_JOB


def test_help_lists_each_command_on_one_line_under_its_job(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", command_line("--help"), re.MULTILINE))
    del sections["Options"]
    listed = {job: tuple(line.split()[0] for line in lines.splitlines()) for job, lines in sections.items()}
    assert listed == COMMANDS_BY_JOB
    assert "..." not in "".join(sections.values())


def test_version_names_the_release():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert command_line("--version") == f"onco-harness {project['version']}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_examples_of_it(name):
    examples = re.findall(r"^ +harness (.*)", command_line(name, "--help"), re.MULTILINE)
    assert {shlex.split(example)[0] for example in examples} == {name}


def test_the_manual_groups_the_commands_as_help_does():
    page = (ROOT / "docs/reference/commands.md").read_text().partition("\n## ")[0]
    documented = {}
    for job, names in re.findall(r"^\|([^|]*)\| (`[^|]*)\|", page, re.MULTILINE):
        if job.strip():
            commands = documented[job.strip()] = []
        commands += re.findall(r"`([\w-]+)`", names)
    assert documented == {job: list(names) for job, names in COMMANDS_BY_JOB.items()}
