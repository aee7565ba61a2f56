"""One file's patients, and how a development file and a test file are put together."""

from dataclasses import dataclass, replace

import polars as pl

import harness

TEST_PREFIX = "test-"
MIN_SHARED = 3
TIMES_CHANCE = 10


@dataclass(frozen=True)
class Patients:
    name: str
    outcomes: pl.DataFrame
    numbers: pl.DataFrame
    texts: pl.DataFrame
    """Both have a column for each variable."""
    others: pl.DataFrame
    has_own_ids: bool

    def as_table(self) -> harness.PatientTable:
        """A column without any value is dropped."""
        variables: list[pl.Series] = []
        words: list[pl.Series] = []
        for numbers, texts in zip(self.numbers, self.texts, strict=True):
            if numbers.count():
                variables.append(numbers)
            if texts.count():
                (words if numbers.count() else variables).append(texts)
        return harness.PatientTable(self.outcomes, pl.DataFrame(variables), pl.DataFrame(words), self.others)

    def row_hashes(self) -> pl.Series:
        """Of each patient's variables."""
        return self.numbers.hash_rows() ^ self.texts.hash_rows(seed=1)


def joined(development: Patients, test: Patients) -> tuple[Patients, list[str]]:
    """The patients of both, and any note. Two hospitals may use the same ids for different patients."""
    _refuse_same_patients(development, test)
    notes = []
    outcomes = test.outcomes
    if outcomes["subject_id"].is_in(development.outcomes["subject_id"].implode()).any():
        outcomes = outcomes.with_columns((TEST_PREFIX + pl.col("subject_id")).alias("subject_id"))
        if test.has_own_ids:
            notes.append(f"Some ids occur in both cohorts with other values, so the test ids begin with {TEST_PREFIX}.")
    both = replace(
        development,
        outcomes=pl.concat([development.outcomes, outcomes]),
        numbers=pl.concat([development.numbers, test.numbers]),
        texts=pl.concat([development.texts, test.texts]),
        others=pl.concat([development.others, test.others], how="diagonal"),
    )
    return both, notes


def _refuse_same_patients(development: Patients, test: Patients) -> None:
    """They are known by an id with the same variables, or by more equal rows than chance explains."""
    first, second = (
        part.outcomes.select("subject_id", variables=part.row_hashes(), outcome=pl.struct(pl.exclude("subject_id")))
        for part in (development, test)
    )
    shared = 0
    if development.has_own_ids and test.has_own_ids:
        same_id = first.join(second, on="subject_id")
        alike = same_id.filter(pl.col("variables") == pl.col("variables_right")).height
        if alike > same_id.height * min(0.9, TIMES_CHANCE * _chance_of_match(first, "variables")):
            shared = alike
    alike = second.join(first, on=["variables", "outcome"], how="semi").height
    if alike >= max(MIN_SHARED, TIMES_CHANCE * first.height * second.height * _equal_pairs(first, second)):
        shared = max(shared, alike)
    if shared:
        raise harness.InputError(
            f"data.test: {shared:,} patients of {test.name} seem to be in {development.name} too, "
            "which would flatter every fitted model; remove them from one of the two"
        )


def _chance_of_match(rows: pl.DataFrame, *columns: str) -> float:
    """How often two patients of one cohort agree in these columns."""
    sizes = rows.group_by(columns).len()["len"].cast(pl.Float64)
    return float((sizes * (sizes - 1)).sum() + 1) / rows.height**2


def _equal_pairs(first: pl.DataFrame, second: pl.DataFrame) -> float:
    """How often two patients agree in everything, by the larger cohort."""
    return _chance_of_match(max(first, second, key=len), "variables", "outcome")
