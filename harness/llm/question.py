"""What a language model is asked for, and how its answer is read from a reply."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from harness.errors import Failure, SafeStop
from harness.inputs.settings import Many
from harness.llm import choices
from harness.llm.replies import read_fields
from harness.outcomes.answer_type import object_schema
from harness.outcomes.labels import label_type_of
from harness.plugin.predictor import Brief

DAYS = "days"
RISK = "risk"
YES = "Yes"
NO = "No"
_WITHOUT_DAYS = " Do not give that number of days. Give instead, "
_WITH_DAYS = " Give that number as days. Also give, "
_AS_NUMBER = "as risk, the probability, from 0 to 1, that this happens within {horizon:g} days after day 0."
_AS_CHOICE = "as answer, Yes if this happens within {horizon:g} days after day 0, and No if it does not."
_FOR_RATIONALE = (
    " Before your answer give, as rationale, a few sentences on the findings in the record that bear most on it."
)

Ask = Annotated[
    Many[Literal["days", "risk"]],
    Field(min_length=1),
    BeforeValidator(lambda given: [DAYS, RISK] if given in ("both", ["both"]) else given),
    AfterValidator(lambda names: sorted(set(names))),
]


def answers_asked(task: Brief, options: Any) -> list[str]:
    """The names of the answer types. Token probabilities can give a risk, but no number of days."""
    label_type = label_type_of(task.kind)
    if RISK in options.ask:
        return list(options.ask)
    return [RISK] if options.logprobs and label_type.is_censored else [label_type.answers.default.name]


class TaskQuestion:
    def __init__(self, task: Brief, options: Any) -> None:
        answers = label_type_of(task.kind, task.classes).answers
        asked = answers_asked(task, options)
        self._types = [answers.types[name] for name in asked]
        self._is_default = self._types == [answers.default]
        self._classes = task.classes
        self.text = task.question
        self.choices: tuple[str, ...] = ()
        """The replies among which the model picks, if its answer is read from token probabilities."""
        if RISK in asked:
            risk = (_AS_CHOICE if options.logprobs else _AS_NUMBER).format(horizon=task.horizon_days)
            self.text += (_WITH_DAYS if DAYS in asked else _WITHOUT_DAYS) + risk
            self.choices = (YES, NO) if options.logprobs else ()
        elif options.logprobs:
            self.choices = _letters_for(task.classes)
            legend = ", ".join(f"{letter} for {name}" for letter, name in zip(self.choices, task.classes, strict=True))
            self.text += f" Give, as answer, one of these: {legend}."

        self._written = [each for each in self._types if not self.choices or each.name == DAYS]
        fields: dict[str, Any] = {}  # a model writes them in this order
        if options.rationale:
            self.text += _FOR_RATIONALE
            fields["rationale"] = {"type": "string"}
        if self.choices:
            fields[choices.FIELD] = {"type": "string", "enum": list(self.choices)}
        self.schema = object_schema(fields | {each.reply_field: each.reply_schema() for each in self._written})
        bounded = {each.reply_field: _bounded(each.reply_schema(), each.reply_bounds) for each in self._written}
        self.bounded_schema = object_schema(fields | bounded)

    def read(self, reply: str, probabilities: Mapping[str, float] | None = None) -> Any:
        """The answer, as a predictor returns it. Raises a `Failure` if any part that was asked for is not valid."""
        names = [each.reply_field for each in self._written]
        fields = read_fields(reply, [choices.FIELD, *names] if self.choices else names)
        parts = {
            each.name: each.accept(fields[each.reply_field] if each in self._written else self._chosen(probabilities))
            for each in self._types
        }
        return parts[self._types[0].name] if self._is_default else parts

    def _chosen(self, probabilities: Mapping[str, float] | None) -> float | list[float]:
        if not probabilities:
            raise Failure("invalid", f"its {choices.FIELD} is none of {', '.join(self.choices)}")
        return [probabilities[letter] for letter in self.choices] if self._classes else probabilities[YES]


def _bounded(schema: dict[str, Any], bounds: dict[str, Any]) -> dict[str, Any]:
    if "properties" in schema:
        return object_schema({name: _bounded(field, bounds) for name, field in schema["properties"].items()})
    return schema | bounds


def _letters_for(classes: Sequence[str]) -> tuple[str, ...]:
    """One character for each class, so that a single token tells them apart."""
    if all(len(name) == 1 and name.isascii() and name.isalnum() for name in classes):
        return tuple(classes)
    if len(classes) > len(ascii_uppercase):
        raise SafeStop(f"logprobs takes at most {len(ascii_uppercase)} classes, but the task has {len(classes):,}")
    return tuple(ascii_uppercase[: len(classes)])
