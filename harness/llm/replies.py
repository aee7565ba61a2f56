"""Finds the one answer in a reply. No number is ever taken from prose."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from harness.errors import Failure
from harness.reasoning_tags import without_reasoning

MAX_OBJECTS = 1000
"""The most JSON objects, whole or broken, that one reply may hold."""

_OBJECT_STARTS = re.compile(r'\{\s*"')
_CONTRADICTED = object()
"""Stands for the value of a key that an object gives twice, with different values."""


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        is_contradicted = isinstance(value, dict) and _CONTRADICTED in value.values()
        fields[key] = _CONTRADICTED if is_contradicted or fields.get(key, value) != value else value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_contradictions, strict=False, parse_constant=str)


def read_fields(text: str, names: Sequence[str]) -> dict[str, Any]:
    """These fields of the reply's JSON object. Reasoning, prose, a code fence and other keys may stand around them."""
    objects, rest = _objects_in(text)
    answers = [fields for fields in objects if fields.keys() & set(names)]
    complete = [fields for fields in answers if fields.keys() >= set(names)]
    if not complete:
        raise Failure("invalid", f"it holds no JSON object with {' and '.join(names)}")
    answer = {name: complete[0][name] for name in names}
    for name, value in answer.items():
        is_also_in_broken_json = re.search(rf'"{re.escape(name)}"\s*:\s*[-\d{{]', rest)
        differs = any(fields.get(name, value) != value for fields in answers)
        if value is _CONTRADICTED or differs or is_also_in_broken_json:
            raise Failure("invalid", f"it gives more than one answer for {name}")
    return answer


def read_field(text: str, name: str) -> Any:
    return read_fields(text, [name])[name]


def read_findings(text: str) -> str:
    findings = read_field(text, "findings")
    if not isinstance(findings, str) or not findings.strip():
        raise Failure("invalid", "the findings must be text")
    return findings.encode(errors="replace").decode()


def _objects_in(text: str) -> tuple[list[dict[str, Any]], str]:
    """The outermost JSON objects outside the reasoning, and the text that is in none of them."""
    with suppress(ValueError, RecursionError):  # a reasoning tag inside its strings is then only text
        whole = _DECODER.decode(text)
        if isinstance(whole, dict):
            return [whole], ""
    text = without_reasoning(text)
    objects: list[dict[str, Any]] = []
    rest: list[str] = []
    position = 0
    for _ in range(MAX_OBJECTS + 1):
        found = _OBJECT_STARTS.search(text, position)
        if not found:
            return objects, "".join(rest) + text[position:]
        try:
            fields, end = _DECODER.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            end = max(error.pos, found.end())
            rest.append(text[position:end])
        except (ValueError, RecursionError):
            break
        else:
            objects.append(fields)
            rest.append(text[position : found.start()])
        position = end
    raise Failure("invalid", "it holds too much JSON to read")
