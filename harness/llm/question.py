"""What a language model is asked for, and how its answer is read from a reply."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from harness.inputs.settings import Many
from harness.llm.replies import read_fields
from harness.outcomes.answer_type import object_schema
from harness.outcomes.labels import label_type_of
from harness.plugin.predictor import Brief

DAYS = "days"
RISK = "risk"
_RISK = "the probability, from 0 to 1, that this happens within {horizon:g} days after day 0."
_FOR_RISK_ALONE = " Do not give that number of days. Give instead, as risk, " + _RISK
_FOR_BOTH = " Give that number as days. Also give, as risk, " + _RISK
_FOR_RATIONALE = (
    " Before your answer give, as rationale, a few sentences on the findings in the record that bear most on it."
)
_RATIONALE_SCHEMA = {"rationale": {"type": "string"}}

Ask = Annotated[
    Many[Literal["days", "risk"]],
    Field(min_length=1),
    BeforeValidator(lambda given: [DAYS, RISK] if given in ("both", ["both"]) else given),
    AfterValidator(lambda names: sorted(set(names))),
]


class TaskQuestion:
    def __init__(self, task: Brief, ask: Sequence[str], *, rationale: bool = False) -> None:
        answers = label_type_of(task.kind, task.classes).answers
        self.text = task.question
        self._types = [answers.default]
        if RISK in ask:
            self.text += (_FOR_BOTH if DAYS in ask else _FOR_RISK_ALONE).format(horizon=task.horizon_days)
            self._types = [answers.types[name] for name in ask]
        self._is_default = self._types == [answers.default]
        fields = {each.reply_field: each.reply_schema() for each in self._types}
        if rationale:  # a model writes the fields in the schema's order
            self.text += _FOR_RATIONALE
            fields = _RATIONALE_SCHEMA | fields
        self.schema = object_schema(fields)

    def read(self, reply: str) -> Any:
        """The answer, as a predictor returns it. Raises a `Failure` if any part that was asked for is not valid."""
        fields = read_fields(reply, [each.reply_field for each in self._types])
        parts = {each.name: each.accept(fields[each.reply_field]) for each in self._types}
        return parts[self._types[0].name] if self._is_default else parts
