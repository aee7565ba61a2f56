"""Turns a command's words into settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from harness.pipeline.ordinary import Pipeline

Words = Annotated[list[str] | None, typer.Argument(metavar="[STUDY.yaml] [key=value ...]", hidden=True)]


def parse_settings(words: list[str] | None) -> dict[str, Any]:
    from harness.config.study_file import gather
    from harness.inputs.yaml_files import parse_overrides

    words = list(words or [])
    file = words.pop(0) if words and _is_study_file(words[0]) else None
    return gather(file, parse_overrides(words))


def pipeline_of(words: list[str] | None) -> "Pipeline":
    from harness.api import pipeline_for
    from harness.cli.output.spending import TerminalProgress

    return pipeline_for(parse_settings(words), TerminalProgress())


def take_keys(words: list[str] | None, *keys: str) -> tuple[dict[str, str], list[str]]:
    """A command's own keys, with their values as they were typed, and the other words."""
    own = {}
    others = []
    for word in words or []:
        key, equals, value = word.partition("=")
        if equals and key.lower() in keys:
            own[key.lower()] = value
        else:
            others.append(word)
    return own, others


def _is_study_file(word: str) -> bool:
    return word.lower().endswith((".yaml", ".yml")) and "=" not in Path(word).parts[0]
