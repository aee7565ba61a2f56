"""A Methods text and the reporting checklists, filled in from the study's facts as `paper.yaml` lays down."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.inputs.yaml_files import read_yaml
from harness.stages.report.study_facts import StudyFacts
from harness.stages.report.tables import Table

FOR_AUTHORS = "For the authors."


@dataclass(frozen=True)
class Checklist:
    name: str
    title: str
    source: str
    table: Table

    @property
    def answered(self) -> int:
        return sum(row["Answer"] != FOR_AUTHORS for row in self.table)


def methods_text(facts: StudyFacts) -> dict[str, str]:
    """Each paragraph by its heading."""
    paragraphs = {heading: _filled(template, facts) for heading, template in _layout()["methods"].items()}
    return {heading: text for heading, text in paragraphs.items() if text}


def checklists(facts: StudyFacts) -> list[Checklist]:
    found = []
    for name, checklist in _layout()["checklists"].items():
        if checklist.get("for_language_models") and not facts.has_language_models:
            continue
        table = [
            {"Item": str(number), "Asks for": asks, "Answer": _answer(facts, *answer)}
            for number, (asks, *answer) in checklist["items"].items()
        ]
        found.append(Checklist(name, checklist["title"], checklist["source"], table))
    return found


def _answer(facts: StudyFacts, template: str = "", left_to_add: str = "") -> str:
    text = _filled(template, facts)
    if not text:
        return FOR_AUTHORS
    return f"{text} Add {left_to_add}." if left_to_add else text


def _filled(template: str, facts: StudyFacts) -> str:
    return " ".join(re.sub(r"\$(\w+)", lambda name: facts.say(name[1]), template).split())


@cache
def _layout() -> dict[str, Any]:
    return dict(read_yaml(Path(__file__).with_name("paper.yaml")))
