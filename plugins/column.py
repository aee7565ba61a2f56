"""A column of the data, such as a clinical score, as a model."""

from collections.abc import Callable
from typing import Any, NoReturn

import polars as pl

import harness
from harness import tables

from .answers import AS_ANSWER, AnswerName


class Column(harness.Predictor):
    """A column or code of the evidence as the answer. Name it as column/NAME."""

    answers_version = 1
    kinds = ("time_to_event", "class", "ordinal")
    deterministic = True
    uses_seed = False
    batch_size = 65_536

    class Options(harness.Predictor.Options):
        answer: AnswerName = "risk_score"
        """What it holds: any number of which higher is worse, the risk by the horizon, or the days until the event.

        For classes it holds a class, or the probability of the second of two."""

    @classmethod
    def measured(cls, options: Options) -> bool:
        return False

    @classmethod
    def needs_horizon(cls, options: Options) -> bool:
        return options.answer == "risk"

    @property
    def column(self) -> str:
        return self.use.partition("/")[2]

    def check(self, cases: harness.Cases) -> None:
        codes = cases.events["code"].unique().to_list()
        if self.column.casefold() not in map(str.casefold, codes):
            raise harness.InputError(f"in the evidence, {tables.unknown_name('column', self.column, codes)}")
        values = self._values(cases)
        numbers = values["number"].drop_nulls()
        is_probability = numbers.is_between(0, 1).sum() > 0.75 * len(numbers)
        if self.task.classes:
            has_few_numbers = numbers.n_unique() <= len(self.task.classes)
            self._names_classes = has_few_numbers and 2 * self._classes(values).count() > values["text"].count()
            if not self._names_classes and not (is_probability and len(self.task.classes) == 2):
                self._refuse("holds neither classes nor probabilities", "logistic")
        elif numbers.is_empty():
            self._refuse("holds no numbers", "cox")
        elif self.options.answer == "risk" and not is_probability:
            advice = "divide percentages by 100, or give answer: risk_score if it only orders the patients"
            raise harness.InputError(f"{self.column} is no probability from 0 to 1; {advice}")

    def _refuse(self, cause: str, model: str) -> NoReturn:
        raise harness.InputError(f"{self.column} {cause}; score it with {{use: {model}, include: {self.column}}}")

    def predict_many(self, cases: harness.Cases) -> list[Any]:
        values = self._values(cases)
        if not self.task.classes:
            answers = [
                None if number is None else AS_ANSWER[self.options.answer](number) for number in values["number"]
            ]
        elif self._names_classes:
            answers = self._classes(values).to_list()
        else:
            answers = [None if number is None else [1 - number, number] for number in values["number"]]
        missing = harness.Failure("missing", "the column has no usable value for this case", final=True)
        return [missing if answer is None else answer for answer in answers]

    def _values(self, cases: harness.Cases) -> pl.DataFrame:
        """Each case's latest value, as a `number` if it reads as one, and as `text`."""
        rows = cases.events
        codes = [code for code in rows["code"].unique() if code.casefold() == self.column.casefold()]
        number = pl.col("numeric_value").fill_null(pl.col("text_value").cast(pl.Float64, strict=False))
        text = pl.col("numeric_value").cast(pl.String).str.strip_suffix(".0").fill_null(pl.col("text_value"))
        rows = rows.filter(pl.col("code").is_in(codes)).select("case", number=number, text=text)
        latest = rows.drop_nulls("text").unique("case", keep="last")
        return pl.DataFrame({"case": range(len(cases))}).join(latest, on="case", how="left", maintain_order="left")

    def _classes(self, values: pl.DataFrame) -> pl.Series:
        spelt = {name.lower(): name for name in self.task.classes}
        if set(spelt) == {"false", "true"}:  # as evidence, these are numbers
            spelt |= {"0": spelt["false"], "1": spelt["true"]}
        return values["text"].str.to_lowercase().replace_strict(spelt, default=None, return_dtype=pl.String)


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("column/*", Column)
