"""A new answer type is one class and its scorers. Here a test adds one, and the engine is left as it is."""

from dataclasses import dataclass

import pytest
from support import plugin, study

import harness
from harness.inputs import cells
from harness.outcomes.answer_type import NumberType, as_number, with_status
from harness.outcomes.labels import TimeToEvent


@dataclass
class Grade:
    value: float


class Grades(NumberType):
    name = "grade"
    returned_as = Grade
    table_columns = ("grade",)

    def accept(self, answer):
        return as_number(getattr(answer, "value", answer), "a grade")

    def combine(self, values):
        return values.max()

    def read(self, table):
        grades = cells.numbers(table, "grade")
        return with_status(grades, grades.is_null(), grades.is_not_null())


MEAN_GRADE = """
answer_types = ("grade",)

def score(self, counts):
    return counts @ self.sample.predictions / counts.sum(axis=1)
"""


@pytest.fixture
def results(monkeypatch):
    monkeypatch.setattr(TimeToEvent, "answer_types", (*TimeToEvent.answer_types, Grades))
    monkeypatch.setattr(harness, "Grade", Grade, raising=False)
    answers = {
        "days_only": "100",
        "grade_only": "harness.Grade(self.repetition)",
        "both": "2000 - case.value('N'), harness.Grade(case.value('N'))",
    }
    files = [plugin(f"def predict(self, case):\n    return {answer}", name) for name, answer in answers.items()]
    files.append(plugin(MEAN_GRADE, "mean_grade", "Scorer"))
    return harness.run(**study(plugin=files, model=list(answers), repetitions=2))


def values(results, metric):
    rows = results.scores.filter(metric=metric, view="accepted")
    return {model: reason or value for model, value, reason in rows["model", "value", "reason"].rows()}


def test_each_scorer_gets_its_own_type_and_a_model_without_it_is_not_failed(results):
    assert values(results, "mean_grade") == {"days_only": "the model gives no grade", "grade_only": 2, "both": 19.5}
    concordance = values(results, "uno_c")
    assert (concordance["days_only"], concordance["grade_only"]) == (0.5, "the model gives no days")
    assert concordance["both"] > 0.55
    assert results.execution["failed"].to_list() == [0, 0, 0]


def test_it_is_written_to_the_predictions_file_and_read_back(results):
    again = harness.score("run/answers/labels.csv", "run/predictions.csv", plugin="mean_grade.py", bootstrap=0)
    assert values(again, "mean_grade") == values(results, "mean_grade")
