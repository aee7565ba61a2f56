"""Everything that lets this release open what an earlier one saved. The saved files themselves are not rewritten.

`tests/format_1` keeps folders and calibrations of each release, and `tests/engine/store/test_upgrades.py` opens them.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import BaseModel

from harness.config.plugin_specs import ModelSpec
from harness.config.study import Scoring
from harness.errors import WHILE_OTHERS_WERE_ANSWERED
from harness.hashing import file_hash, fingerprint
from harness.outcomes.labels import DEFAULT_KIND
from harness.outcomes.weighting import HeldWeighting, Weighting
from harness.plugin.models import Model, by_content, declared_versions, declaring_package
from harness.plugin.source_hash import code_hash, hash_of_source, package_of, source_files

CHART_ENDINGS_OF_0_1 = ("-cost.svg", "-time.svg", "-differences.svg", "-gains.svg")
"""Release 0.1 kept no list of the charts that it wrote."""
EARLIER_FAILED_REPLIES = (
    "SELECT charges.* FROM charges JOIN calls ON id = call "
    "WHERE NOT reusable AND reply IS NOT NULL AND seconds IS NOT NULL"
)
"""Releases before 0.4 marked a failed reply for every job that was charged for it. They made no calls in batches."""
_OWN_PACKAGES = ("harness", "harness_plugins")
_AS_VERSION_1 = "columns_by_name"
"""The option with which a classifier of `answers_version` 2 answers as version 1 did."""


def upgrade_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """`results.json` with the fields that release 0.1 lacked. Releases before 0.3 also lack the decisions."""
    upgraded = dict(results)
    for name in ("scores", "comparisons"):
        upgraded[name] = [_with_defaults(record, group="all", share=1) for record in results[name]]
    upgraded["tasks"] = [_with_defaults(task, kind=DEFAULT_KIND, fitted=True) for task in results["tasks"]]
    return upgraded


DECISIONS = ("verdicts", "ranks", "cautions", "comparisons.clear")
"""What a folder scored under earlier `scoring.conventions` may have decided by earlier rules."""


def has_current_decisions(results: Mapping[str, Any]) -> bool:
    """If not, the decisions are made again from the saved scores."""
    return "verdicts" in results and all("costs_matter" in verdict for verdict in results["verdicts"])


class Conventions(NamedTuple):
    """The rules of scoring that have changed between releases. `scoring.conventions` picks a set."""

    weighting: type[Weighting] = Weighting
    uses_influence: bool = True
    widens_intervals: bool = True
    """Under cross-validation, and near the bounds of a score."""
    checks_horizon: bool = True
    """Whether a horizon that follow-up does not reach is moved, and `predictions.csv` always states it."""
    equates_small_costs: bool = True
    """In the shares of resamples in which a model is on the cost frontier."""
    aligns_scales: bool = True
    """Whether curves from different folds or tasks are read to one day, and other answers are checked for a scale."""
    bounds_unknown_costs: bool = True
    """Whether cost can settle a verdict although some calls have an unknown one."""


def conventions_of(scoring: Scoring) -> Conventions:
    return _numbered_conventions(scoring.conventions)


def saved_conventions(scoring: Mapping[str, Any]) -> Conventions:
    """Of the settings in a `results.json`."""
    return _numbered_conventions(scoring.get("conventions", 1))


def _numbered_conventions(number: int) -> Conventions:
    third = Conventions(aligns_scales=False, bounds_unknown_costs=False)
    second = third._replace(widens_intervals=False, checks_horizon=False, equates_small_costs=False)
    first = second._replace(weighting=HeldWeighting, uses_influence=False)
    return {1: first, 2: second, 3: third}.get(number, Conventions())


DEFAULT_CONVENTIONS = "default_conventions"
"""The key of `settings.json` that has the default `scoring.conventions` of the release that wrote it. 0.3 had none."""


def with_todays_conventions(scoring: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """An ordinary folder's saved `scoring`. It keeps earlier conventions only if they were not the default then."""
    was_default = scoring.get("conventions") == settings.get(DEFAULT_CONVENTIONS, 3)
    return {key: value for key, value in scoring.items() if not (was_default and key == "conventions")}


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


def untested_server_faults() -> pl.Expr:
    """Which attempts of a language model met a server's fault that was never shown to be the case's own.

    Releases before 0.3 counted these against the model.
    """
    was_tested = pl.col("error").str.ends_with(WHILE_OTHERS_WERE_ANSWERED).fill_null(False)
    return pl.col("status").is_in(["api_error", "timeout"]) & ~was_tested


def earlier_identities(model: Model) -> list[dict[str, Any]]:
    """The identities that earlier releases gave this model, where it still answers as it did then.

    Releases 0.2 and 0.1 identified a built-in predictor, or a subclass of one, by a hash of every file of the built-in
    plugins. `released_plugins.json` has those files' hashes, and for each predictor its options and the
    `answers_version` that it then had. It never changes. They identified any predictor by all of its options, and a
    language model also by its address as it was spelt.
    """
    cls = model.registered.value
    versions = declared_versions(cls)
    forms = [(model.code_id, model.options.model_dump(exclude_defaults=True))] if versions else []
    all_options = _options_as_released(cls, model.options)
    if all_options is not None and not versions:
        forms.append((model.code_id, all_options))
    elif all_options is not None:
        built_in, version = next(iter(versions.items()))
        if version == 2 and getattr(model.options, _AS_VERSION_1, False):
            version = 1
        for release in _released_plugins().values():
            if release["predictors"].get(_path_of(built_in), {}).get("answers_version") == version:
                sources = _earlier_source_hashes(cls, model.registered.module, built_in, release["file_hashes"])
                forms += [(source, _options_as_released(cls, model.options, release)) for source in sources]
    endpoints: list[str | None] = [*model.api.endpoint_spellings] or [None]
    identities = []
    for source, options in forms:
        if options is None:
            continue
        for endpoint in endpoints:
            identity = {"source": source, "options": fingerprint(by_content(_spelt(options, endpoint)))}
            if endpoint is not None:
                identity["endpoint"] = fingerprint(endpoint)
            identities.append(model.identity | identity)
    return [identity for identity in identities if identity != model.identity]


def earlier_endpoints(address: str, as_given: str) -> list[str]:
    """The spellings of a language model's `address` that releases before 0.3 told apart."""
    first, space, rest = address.partition(" ")
    with_slash = [f"{first}/{space}{rest}"] if first.startswith("http") else []
    return list(dict.fromkeys([address, as_given, *with_slash]))


def earlier_call_settings(cls: type, options: BaseModel, endpoint: str, asked: str, limit: int) -> list[str]:
    """What stood for the adapter and its options in the key of a call before 0.3, under this `max_output_tokens`."""
    released = _options_as_released(cls, options)
    if released is None:
        return []
    in_request = "max_input_tokens max_images max_request_bytes repairs structured system prompt review_prompt"
    keyed = {name: value for name, value in released.items() if name not in [*in_request.split(), "synthesis_prompt"]}
    keyed = _spelt(keyed, endpoint) | {"max_output_tokens": limit}
    adapters = [vars(cls).get("wire_version") or code_hash(cls)]
    built_in = _built_in_base(cls)
    if built_in and not vars(cls).get("wire_version"):
        for release in _released_plugins().values():
            adapters += _earlier_source_hashes(cls, "", built_in, release["file_hashes"])
    return [fingerprint([asked, adapter, keyed]) for adapter in adapters]


def earlier_call_key(settings: str, request: str, case_id: str, repetition: int, place: tuple[int, ...]) -> str:
    return fingerprint([settings, request, case_id, repetition, place])


def _spelt(options: dict[str, Any], endpoint: str | None) -> dict[str, Any]:
    return options | {"base_url": endpoint} if endpoint and options.get("base_url") else options


def _options_as_released(cls: type, options: BaseModel, release: Any = None) -> Any:
    """All the options, without those that the harness has added since. `None` if one of those is set."""
    predictors = (release or _released_plugins()["0.2.0"])["predictors"]
    built_in = _built_in_base(cls)
    if built_in:
        known = set(predictors.get(_path_of(built_in), {}).get("options", "").split())
    else:  # those that every language model had
        adapters = [set(about["options"].split()) for path, about in predictors.items() if ".frontier." in path]
        known = set.intersection(*adapters)
    fields = type(options).model_fields
    added = {name for name in fields.keys() - known if declaring_package(options, name) in _OWN_PACKAGES}
    if added & set(options.model_dump(exclude_defaults=True)) - {_AS_VERSION_1}:
        return None
    return options.model_dump(exclude=added)


def _built_in_base(cls: type) -> type | None:
    return next((base for base in declared_versions(cls) if package_of(base.__module__) in _OWN_PACKAGES), None)


def _path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _earlier_source_hashes(cls: type, registered_by: str, built_in: type, file_hashes: list[str]) -> list[str]:
    """Files were hashed in the order of their paths, so a user's own came either before or after the built-in ones."""
    own_files = source_files(cls, registered_by, frozenset([package_of(built_in.__module__)]))
    own = [file_hash(file) for file in own_files]
    released = [bytes.fromhex(text) for text in file_hashes]
    return list(dict.fromkeys([hash_of_source(cls, own + released), hash_of_source(cls, released + own)]))


@cache
def _released_plugins() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("released_plugins.json").read_bytes()))


def _with_defaults(record: Mapping[str, Any], **defaults: object) -> dict[str, Any]:
    """The fields keep their order, which tells a metric's variant from the rest of a score."""
    return {**record, **{name: value for name, value in defaults.items() if name not in record}}
