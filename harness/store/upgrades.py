"""Everything that lets this release open what an earlier one saved. The saved files themselves are not rewritten.

`tests/format_1` keeps folders and calibrations of each release, and `tests/engine/store/test_upgrades.py` opens them.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.config.study import Scoring
from harness.hashing import file_hash, fingerprint
from harness.outcomes.labels import DEFAULT_KIND
from harness.outcomes.weighting import HeldWeighting, Weighting
from harness.plugin.models import Model, by_content, declared_versions
from harness.plugin.source_hash import hash_of_source, package_of, source_files

CHART_ENDINGS_OF_0_1 = ("-cost.svg", "-time.svg", "-differences.svg", "-gains.svg")
"""Release 0.1 kept no list of the charts that it wrote."""
_AS_VERSION_1 = "columns_by_name"
"""The option with which a classifier of `answers_version` 2 answers as version 1 did."""


def upgrade_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """`results.json` with the fields that release 0.1 lacked. Releases before 0.3 also lack the decisions."""
    upgraded = dict(results)
    for name in ("scores", "comparisons"):
        upgraded[name] = [_with_defaults(record, group="all", share=1) for record in results[name]]
    upgraded["tasks"] = [_with_defaults(task, kind=DEFAULT_KIND, fitted=True) for task in results["tasks"]]
    return upgraded


class Conventions(NamedTuple):
    """The rules of scoring that have changed between releases. `scoring.conventions` picks a set."""

    weighting: type[Weighting] = Weighting
    uses_influence: bool = True


def conventions_of(scoring: Scoring) -> Conventions:
    return Conventions(HeldWeighting, uses_influence=False) if scoring.conventions == 1 else Conventions()


def frozen_conventions(protocol: Mapping[str, Any]) -> int:
    """The `scoring.conventions` by which a frozen study is scored. Release 0.2 had no such setting."""
    return int(protocol["study"]["scoring"].get("conventions", 1))


def upgrade_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """The journal's manifest with the fields that release 0.1 lacked."""
    entries = [_with_defaults(entry, fitted=True, measured=True) for entry in manifest["entries"]]
    return {**manifest, "entries": entries}


def task_tables_of_0_1(labels: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Release 0.1 saved no groups, and no labels for calibration or permutations. These stand for the two tables."""
    return labels.select("subject_id", _group=pl.lit("all")), pl.DataFrame(schema=["permutation"])


def text_states(protocol: Mapping[str, Any]) -> dict[str, str | None]:
    """By task, what `prepare` did with its text. `None` before 0.3, which masked nothing and kept no record."""
    unrecorded = {
        line["task"]: "simulated" if line["data"] == "simulated" else None for line in protocol.get("inputs", ())
    }
    return dict(protocol.get("text") or unrecorded)


def was_asked_unmasked(asked: set[str], unmasked: set[str], masked: set[str]) -> bool:
    """Whether masking would make a folder's model calls again, as in one from before 0.3. Each set holds digests."""
    return bool(asked & (unmasked - masked)) and not asked & (masked - unmasked)


def as_calibrated(model: Model, identity: Mapping[str, Any]) -> ModelSpec:
    """The model's settings, with the option under which it answers as it did for a calibration from before 0.3."""
    has_option = _AS_VERSION_1 in model.predictor.Options.model_fields
    with_option = ModelSpec.model_validate(model.spec.model_dump() | {_AS_VERSION_1: True})
    return with_option if has_option and identity.get("source") != model.code_id else model.spec


def earlier_identities(model: Model) -> list[dict[str, Any]]:
    """The identities that releases 0.2 and 0.1 gave this model, where it still answers as it did then.

    They identified a built-in predictor, or a subclass of one, by a hash of every file of the built-in plugins and by
    all of its options. `released_plugins.json` has those files' hashes, and for each predictor its options and the
    `answers_version` that it then had. It never changes.
    """
    versions = declared_versions(model.registered.value)
    if not versions:
        return []
    built_in, version = next(iter(versions.items()))
    if version == 2 and getattr(model.options, _AS_VERSION_1, False):
        version = 1
    identities = []
    for release in _released_plugins().values():
        released = release["predictors"].get(f"{built_in.__module__}.{built_in.__qualname__}")
        if released is None or released["answers_version"] != version:
            continue
        new_options = set(built_in.Options.model_fields) - set(released["options"].split())
        if new_options & set(model.options.model_dump(exclude_defaults=True)) - {_AS_VERSION_1}:
            continue
        options = fingerprint(by_content(model.options.model_dump(exclude=new_options)))
        for source in _earlier_source_hashes(model, built_in, release["file_hashes"]):
            identities.append(model.identity | {"source": source, "options": options})
    return identities


def _earlier_source_hashes(model: Model, built_in: type, file_hashes: list[str]) -> list[str]:
    """Files were hashed in the order of their paths, so a user's own came either before or after the built-in ones."""
    cls = model.registered.value
    own_files = source_files(cls, model.registered.module, frozenset([package_of(built_in.__module__)]))
    own = [file_hash(file) for file in own_files]
    released = [bytes.fromhex(text) for text in file_hashes]
    return list(dict.fromkeys([hash_of_source(cls, own + released), hash_of_source(cls, released + own)]))


@cache
def _released_plugins() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("released_plugins.json").read_bytes()))


def _with_defaults(record: Mapping[str, Any], **defaults: object) -> dict[str, Any]:
    """The fields keep their order, which tells a metric's variant from the rest of a score."""
    return {**record, **{name: value for name, value in defaults.items() if name not in record}}
