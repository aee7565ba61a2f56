"""What each model was given and how it was set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table
from harness.store.records.fields import Record, grouped

LONGEST_INLINE = 120
"""A longer setting, such as a prompt, gets a block of its own."""
_FORMS = {"number": "{}", "log": "log(1 + {})", "present": "{} is on record"}


@dataclass(frozen=True)
class ShownModel:
    """One model, over every task and evidence condition."""

    name: str
    records: list[Record]
    """Its `ModelSettings`."""
    replied: list[str]
    """The language models that replied, as their servers named them."""

    @classmethod
    def all_of(cls, results: Record) -> list["ShownModel"]:
        """Empty in a release, for predictions made elsewhere, and for those of a release before 0.3."""
        execution = grouped(results["execution"], "model")
        models = []
        for name, records in grouped(results.get("model_settings", ()), "model").items():
            replied = (
                record["models_replied"].split(", ") for record in execution[name] if record.get("models_replied")
            )
            models.append(cls(name, records, sorted({model for listed in replied for model in listed})))
        return models

    @property
    def summary(self) -> str:
        return " ".join(dict.fromkeys(record["summary"] for record in self.records))

    @property
    def is_fitted(self) -> bool:
        return any(record["fitted"] for record in self.records)

    @property
    def language_models(self) -> list[str]:
        return list(self.records[0]["language_models"])

    @property
    def dates(self) -> str:
        """Such as `on 2027-01-04`. Empty if they were not recorded."""
        days = sorted({record[end] for record in self.records for end in ("first_day", "last_day")} - {None})
        if not days:
            return ""
        return f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"

    def setting(self, name: str) -> str | None:
        return next((each["value"] for each in self.records[0]["settings"] if each["name"] == name), None)

    @property
    def variables(self) -> list[tuple[str, str]]:
        return self._by_place([_variables(record) for record in self.records])

    @property
    def settings(self) -> list[tuple[str, str]]:
        return self._by_place([_listed(record["settings"]) for record in self.records])

    @property
    def learnt(self) -> list[tuple[str, str]]:
        return self._by_place([_listed(record["learnt"]) for record in self.records])

    @property
    def texts(self) -> dict[str, list[tuple[str, str]]]:
        """Each long setting by its name."""
        by_name = [{s["name"]: s["value"] for s in record["settings"] if _is_long(s)} for record in self.records]
        names = dict.fromkeys(name for texts in by_name for name in texts)
        return {name: self._by_place([texts.get(name, "") for texts in by_name]) for name in names}

    def _by_place(self, texts: list[str]) -> list[tuple[str, str]]:
        """Each different text of the records, after the tasks and conditions of which it holds, if not of all."""
        tagged = [{**record, "text": text} for record, text in zip(self.records, texts, strict=True)]
        return [(_place(own, self.records), text) for text, own in grouped(tagged, "text").items() if text]


def _place(some: Sequence[Record], records: Sequence[Record]) -> str:
    if len(some) == len(records):
        return ""
    conditions = len({record["evidence"] for record in records})
    return ", ".join(
        task if len(own) == conditions else f"{task} ({', '.join(record['evidence'] for record in own)})"
        for task, own in grouped(some, "task").items()
    )


def _is_long(setting: Record) -> bool:
    return "\n" in setting["value"] or len(setting["value"]) > LONGEST_INLINE


def _listed(settings: Sequence[Record]) -> str:
    return "; ".join(f"{each['name']} = {each['value']}" for each in settings if not _is_long(each))


def _variables(record: Record) -> str:
    count = record["variable_count"]
    if count is None:
        return ""
    named = record["variables"]
    if not named:
        return words.plural(count, "variable")
    unnamed = record.get("unnamed_variables")
    others = f", and {words.plural(unnamed, 'other')}" if unnamed else ""
    return f"{words.plural(count, 'variable')}: {', '.join(named)}{others}"


def coefficients_table(board: ShownLeaderboard) -> Table:
    table: list[dict[str, Any]] = []
    for record in board.in_order(board.records["model_coefficients"]):
        row = {"Model": record["model"], "Term": _term(record)}
        row["Coefficient"] = words.score(record["coefficient"], signed=True)
        if board.label_type.is_censored:
            row["Hazard ratio"] = f"{math.exp(min(record['coefficient'], 20)):.2f}"
        table.append(row)
    return table


def _term(record: Record) -> str:
    variable = record["variable"] or "a rare code"
    if record["form"] in _FORMS:
        return _FORMS[record["form"]].format(variable)
    return f"{variable} is {record['level'] or 'a value that is not shown'}"
