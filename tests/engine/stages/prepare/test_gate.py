import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from support import row, table, treated

import harness
from harness.store.evidence import TaskEvidence


def seen(rows, task="ttnt_breast"):
    """What predictors are given, by subject."""
    with tempfile.TemporaryDirectory() as out:
        harness.prepare(task=task, data=table(rows), split={"development": 0}, out=out)
        subjects = dict(pl.read_csv(Path(out, "answers/subjects.csv"))["case_id", "subject_id"].iter_rows())
        return {subjects[case.id]: case for case in TaskEvidence(Path(out, "evidence", task)).cases("all")}


def codes(*rows, start=0):
    return set(seen([*treated("a", start), row("a", 90, "LAST_CONTACT"), *rows])["a"].events["code"])


@pytest.mark.parametrize(
    ("start", "day", "available", "passes"),
    [
        (0, -1, None, True),
        (0, 0, None, True),
        (0, 0.25, None, False),
        (0, 1, -5, False),
        (0, -9, 0, True),
        (0, -9, 1, False),
        (0.5, 0.25, None, True),
        (0.5, 0.5, 0.5, True),
        (0.5, 0.75, None, False),
        (0.5, 0, None, False),
        (0.5, -9, 0, False),
        (0.5, -1, None, True),
        (0, None, None, False),
        (0, None, -1, False),
    ],
)
def test_a_row_needs_both_its_times_by_the_landmark(start, day, available, passes):
    assert ("LAB" in codes(row("a", day, "LAB", 1, available=available), start=start)) == passes


def test_a_listed_undated_code_passes_unless_it_came_late():
    assert "SEX" in codes(row("a", None, "SEX", text="female"))
    assert "SEX" not in codes(row("a", None, "SEX", text="female", available=3))


def test_a_diagnosis_with_a_bare_date_passes_on_the_landmarks_day():
    rows = [row("a", 0, "DIAGNOSIS//breast"), row("a", 0.5, "LINE_OF_THERAPY", 1), row("a", 9, "MEDS_DEATH")]
    assert seen(rows)["a"].events["code"].to_list() == ["DIAGNOSIS//breast", "LINE_OF_THERAPY"]


def test_outcome_rows_are_never_evidence_whatever_their_date_or_case():
    early = [row("a", -5, "last_contact"), row("a", -5, "LAST_TREATMENT_REVIEW"), row("a", -99, "LINE_OF_THERAPY", 2)]
    case = seen([*treated("a"), row("a", 90, "Meds_Death", available=-1), *early])["a"]
    assert case.text() == "Day -30\nDIAGNOSIS//breast\nDay 0\nLINE_OF_THERAPY: 1"


CODES = ["LAB", "NOTE", "SEX", "AGE", "MEDS_BIRTH", "DIAGNOSIS//breast", "LINE_OF_THERAPY"]
OUTCOMES = ["MEDS_DEATH", "LAST_CONTACT", "LAST_TREATMENT_REVIEW"]
values = st.tuples(st.sampled_from([None, 1, 2, 3]), st.sampled_from([None, "x", "y"]))
subjects = st.sampled_from("abc")
earlier = st.sampled_from([-400, -60, -30, -1.5, -1])


@st.composite
def past(draw):
    code = draw(st.sampled_from(CODES[:5]))
    return row(draw(subjects), draw(st.none() | earlier), code, *draw(values), draw(st.none() | earlier))


@st.composite
def future(draw, start):
    """A row dated after the landmark, or dated at any time and available only after it."""
    later = st.sampled_from([0.75, 1, 2.5, 400] + ([0] if start else [0.25]))
    code = draw(st.sampled_from(CODES + OUTCOMES))
    if code in (*OUTCOMES, "LINE_OF_THERAPY"):  # dated earlier, these would rightly move the landmark or label
        day, available = draw(st.sampled_from([1, 2.5, 400])), draw(st.none() | earlier | later)
        day = 400 if code == "MEDS_DEATH" else day  # a line or a second death long after it would exclude the subject
    else:
        later = later.filter(bool) if code == "DIAGNOSIS//breast" else later
        day, available = draw(st.tuples(later, st.none() | earlier | later) | st.tuples(st.none() | earlier, later))
    return row(draw(subjects), day, code, *draw(values), available)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    st.data(), st.sampled_from([0, 0.5]), st.lists(past(), max_size=10), st.sampled_from(["os_breast", "ttnt_breast"])
)
def test_no_row_after_the_landmark_changes_what_a_predictor_sees(data, start, known, task):
    rows = list(known)
    for subject in "abc":
        another_cancer = row(subject, -50, "LINE_OF_THERAPY", 1)
        rows += [*treated(subject, start), another_cancer, row(subject, 500, "LAST_CONTACT")]
    changed = data.draw(st.permutations(rows + data.draw(st.lists(future(start), min_size=1, max_size=12))))

    def view(rows):
        return [(subject, case.events.rows(), case.text(), case.digest) for subject, case in seen(rows, task).items()]

    assert view(changed) == view(rows)


@pytest.mark.parametrize(("slice_rows", "block_rows"), [(1, 1), (7, 20), (10_000, 3)])
def test_the_size_of_slices_and_blocks_changes_nothing(monkeypatch, slice_rows, block_rows):
    rows = []
    for n, subject in enumerate("abcdefg"):
        rows += [*treated(subject), row(subject, 90, "LAST_CONTACT"), row(subject, -20_000 - 400 * n, "MEDS_BIRTH")]
        rows += [row(subject, day // 2 - 3, "LAB", n * day, f"note {day % 3}") for day in range(2 * n)]
    rows += [row("c", -5, "AGE", 30)]
    np.random.default_rng(0).shuffle(rows)

    def view():
        return [(subject, case.events.rows(), case.digest) for subject, case in seen(rows).items()]

    whole = view()
    monkeypatch.setattr("harness.stages.prepare.gated_rows.SLICE_ROWS", slice_rows)
    monkeypatch.setattr("harness.stages.prepare.gated_rows.LONG_RUN", block_rows)
    monkeypatch.setattr("harness.stages.prepare.gated_rows.BLOCK_ROWS", block_rows)
    monkeypatch.setattr("harness.plugin.case.BLOCK_ROWS", block_rows)
    assert view() == whole
    assert [[event[1] for event in events].count("AGE") for _, events, _ in whole] == [1] * 7
