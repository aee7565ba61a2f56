"""`harness release`: a report for builders or the public, under the names that each builder allows."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from harness.blind.assurances import assurances
from harness.blind.export import check_new_folder, filling_folder
from harness.blind.frozen import FrozenStudy
from harness.blind.hashes import hashes_of
from harness.blind.record import CustodianRecord
from harness.blind.suppression import aggregates
from harness.errors import InputError, unknown_name
from harness.inputs.settings import Many, Options
from harness.pipeline.saved_results import read_results
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.report import words
from harness.stages.report.stage import write_report
from harness.stages.score.alarms import alarms_of
from harness.stages.score.decisions import with_decisions
from harness.store.folder import PROTOCOL, RESULTS, RunFolder

BLANK = "[withheld]"
_MODEL_FIELDS = ("model", "baseline")
_IDENTIFIERS = (*_MODEL_FIELDS, "task", "evidence", "baseline_evidence", "metric", "ranking", "view", "kind", "group")


class ReleaseNames(Options):
    """Each release keeps the choices of the one before, so that a name is never let out by forgetting."""

    alias: dict[str, str] = {}
    """By label: the name to show."""
    withdraw: Many[str] = []
    """Labels to leave out."""
    hide: Many[str] = []
    """Further words to blank in notes and in the reasons for amendments, such as a company's name."""
    disclose: Many[str] = Field(default=[], exclude=True)
    """Labels or words that an earlier release kept back, and that may now be shown."""

    @field_validator("alias", mode="before")
    @classmethod
    def _with_dots(cls, alias: Any) -> Any:
        """The command line splits a key such as `alias.gpt-5.6` at every dot."""
        while isinstance(alias, dict) and any(isinstance(value, dict) for value in alias.values()):
            nested = [key for key in alias if isinstance(alias[key], dict)]
            joined = {f"{key}.{rest}": shown for key in nested for rest, shown in alias[key].items()}
            alias = {key: shown for key, shown in alias.items() if key not in nested} | joined
        return alias

    def after(self, earlier: "ReleaseNames", labels: list[str]) -> "ReleaseNames":
        def label(name: str) -> str:  # the command line puts keys in lower case
            matches = [name] if name in labels else [a for a in labels if a.lower() == name.lower()]
            if len(matches) != 1:
                raise InputError(unknown_name("model", name, labels))
            return matches[0]

        alias = {label(name): shown for name, shown in self.alias.items()}
        withdraw = set(map(label, self.withdraw))
        both = withdraw.intersection(alias)
        if both:
            raise InputError(f"{min(both)} is both withdrawn and given an alias")
        freed = {name if name in earlier.hide else label(name) for name in self.disclose}
        withdraw |= set(earlier.withdraw) - freed - set(alias)
        alias = {name: shown for name, shown in earlier.alias.items() if name not in freed | withdraw} | alias
        return ReleaseNames(
            alias=alias, withdraw=sorted(withdraw), hide=sorted({*self.hide, *set(earlier.hide) - freed})
        )

    def shown(self, label: str) -> str | None:
        return None if label in self.withdraw else self.alias.get(label, label)


def write_release(
    folder: RunFolder,
    record: CustodianRecord,
    registry: Registry,
    smallest: int,
    asked: ReleaseNames,
    to: Path,
    progress: Progress,
) -> None:
    check_new_folder(to, folder)
    results = read_results(folder)
    uses = _uses(folder)
    labels = list(dict.fromkeys(score["model"] for score in results["scores"]))
    earlier = next((ReleaseNames(**link["names"]) for link in reversed(record.of("release"))), ReleaseNames())
    names = asked.after(earlier, list(dict.fromkeys([*labels, *uses])))
    shown = [name for name in map(names.shown, labels) if name is not None]
    if not shown or len(set(shown)) < len(shown) or not all(name.strip() and name.isprintable() for name in shown):
        raise InputError("a release needs at least one model, and a different name of one line for each")

    document = _renamed(aggregates(results, smallest), names)
    statement = f"Only aggregates are shown, and no group of fewer than {smallest:,} patients."
    withdrawn = len(labels) - len(shown)
    if withdrawn:
        statement += f" {words.plural(withdrawn, 'model')} withdrew; the adjusted intervals still allow for all."
        document["scoring"] = document["scoring"] | {"withdrawn": withdrawn}
    scoring = record.scoring()
    statements = assurances(FrozenStudy(folder), record, scoring, names.shown) if scoring else []
    document["assurances"] = [*statements, {"topic": "Release", "statement": statement, "enforced": True}]

    kept_back = [*names.alias, *names.withdraw]
    in_the_open = {use for label in labels if label not in kept_back for use in uses.get(label, ())}
    secret = {use for label in kept_back for use in uses.get(label, set()) - in_the_open}
    secret |= {use.rpartition("/")[2] for use in secret}
    named = [*kept_back, *names.hide]
    document = _blanked(document, _pattern([*named, *secret]), _pattern(named))
    document["alarms"] = alarms_of(document, registry)
    document = with_decisions(document | {"released": True})
    with filling_folder(to) as draft:
        target = RunFolder(draft)
        target.write(RESULTS, document)
        write_report(document, target, registry, progress)
        files = hashes_of(target, [path.name for path in draft.iterdir()])
        record.add(event="release", names=names.model_dump(), smallest_group=smallest, files=files)


def _uses(folder: RunFolder) -> dict[str, set[str]]:
    """By label, the predictors that it has stood for, in any version of the protocol."""
    protocols = [link["protocol"] for link in FrozenStudy(folder).chain.links] if folder.is_frozen() else []
    uses: dict[str, set[str]] = {}
    for protocol in (*protocols, folder.read(PROTOCOL)):
        for spec in protocol["study"]["model"] or [spec for task in protocol["tasks"] for spec in task["models"]]:
            uses.setdefault(spec.get("name") or spec["use"], set()).add(spec["use"])
    return uses


def _renamed(document: dict[str, Any], names: ReleaseNames) -> dict[str, Any]:
    def rename(record: dict[str, Any]) -> dict[str, Any]:
        if record.get("model") in names.alias:
            record = record | {key: None for key in ("model_asked", "models_replied") if key in record}
        if record.get("set_against"):  # the record stays if that model withdraws, since it may raise an alarm
            record = record | {"set_against": names.shown(record["set_against"]) or BLANK}
        return record | {key: names.shown(record[key]) for key in _MODEL_FIELDS if record.get(key)}

    renamed = dict(document, scoring=rename(document["scoring"]))
    for name, records in document.items():
        if isinstance(records, list) and any("model" in record for record in records):
            stays = [r for r in records if not any(r.get(key) in names.withdraw for key in _MODEL_FIELDS)]
            # In the order of the shown names: the study's own order would give an alias away.
            place = {key: at for at, key in enumerate(dict.fromkeys((r["task"], r.get("evidence")) for r in records))}
            renamed[name] = sorted(map(rename, stays), key=lambda r: (place[r["task"], r.get("evidence")], r["model"]))
    return renamed | ({"frontier": []} if names.withdraw and "frontier" in document else {})


def _pattern(secrets: list[str]) -> re.Pattern[str]:
    """A name counts in any letter case; a short one only as a word of its own."""
    longest_first = sorted(filter(None, set(secrets)), key=len, reverse=True)
    parts = [re.escape(s) if len(s) > 3 else rf"(?<![^\W_]){re.escape(s)}(?![^\W_])" for s in longest_first]
    return re.compile("|".join(parts) or "(?!)", re.IGNORECASE)


def _blanked(value: Any, secret: re.Pattern[str], name: re.Pattern[str], field: str = "") -> Any:
    if isinstance(value, list):
        return [_blanked(item, secret, name, field) for item in value]
    if isinstance(value, dict):
        counted = field in ("excluded", "event_types", "classes", "groups")
        return {secret.sub(BLANK, k) if counted else k: _blanked(v, secret, name, k) for k, v in value.items()}
    if not isinstance(value, str):
        return value
    if field not in _IDENTIFIERS:
        return secret.sub(BLANK, value)
    found = name.search(value)
    if found:
        advice = "; give that model an alias without it, or withdraw it" if field in _MODEL_FIELDS else ""
        raise InputError(f"the name {found[0]!r} would be released as part of the {field} {value!r}{advice}")
    return value
