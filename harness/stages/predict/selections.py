"""Checks each model's `include` and `exclude` against the codes in the evidence."""

import logging
from collections.abc import Collection
from difflib import get_close_matches

from harness.config.plugin_specs import ModelSpec
from harness.errors import InputError, unknown_name
from harness.inputs.cells import wildcard

log = logging.getLogger("harness")


def check_selection(spec: ModelSpec, codes_by_task: dict[str, set[str]]) -> None:
    """A name need only fit in one task. A misspelt one would silently change what the model is."""
    codes = set().union(*codes_by_task.values())
    for pattern in _unmatched(spec.include, codes):
        raise InputError(f"model {spec.label}: include: in the evidence, {unknown_name('code', pattern, codes)}")
    for pattern in _unmatched(spec.exclude, codes):
        shown = spec.selection.kept(codes)
        if get_close_matches(pattern.lower(), list(map(str.lower, shown)), n=1, cutoff=0.75):
            raise InputError(f"model {spec.label}: exclude: in the evidence, {unknown_name('code', pattern, shown)}")
        log.warning("%s excludes %s, which is not in the evidence.", spec.label, pattern)
    for task, own in codes_by_task.items():
        if not spec.selection.kept(own):
            raise InputError(f"model {spec.label}: its include and exclude leave it no evidence in {task}")


def _unmatched(patterns: list[str], codes: Collection[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(map(wildcard([pattern]).fullmatch, codes))]
