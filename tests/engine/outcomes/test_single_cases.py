import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sksurv.metrics import concordance_index_censored

from harness.outcomes.labels import label_type_of
from harness.outcomes.single_cases import case_reader

SURVIVAL = case_reader(label_type_of("time_to_event"))


def decoded(reader, answers):
    return reader.decode(pl.Series("value", [answer and json.dumps(answer) for answer in answers], pl.String))


def survival_labels(days, events, competing=0):
    return pl.DataFrame({"days": days, "event": events, "competing": competing}, strict=False)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 2), st.none() | st.integers(1, 5)), min_size=2, max_size=30)
)
def test_a_patients_wrongness_counts_their_misordered_pairs(rows):
    days, endings, answers = zip(*rows, strict=True)
    labels = survival_labels(days, [int(end == 1) for end in endings], [int(end == 2) for end in endings])
    answered = [row for row in rows if row[2]]

    def misordered(first, second):
        comes_first = first[1] == 1 and (second[1] == 2 or (first[0], 0) < (second[0], second[1] != 1))
        return comes_first * ((first[2] > second[2]) + (first[2] == second[2]) / 2)

    def share(row):
        if not row[2] or len(answered) < 2:
            return np.nan
        return sum(misordered(row, other) + misordered(other, row) for other in answered) / (len(answered) - 1)

    assert SURVIVAL.wrongness(decoded(SURVIVAL, answers), labels) == pytest.approx(list(map(share, rows)), nan_ok=True)


def test_wrongness_adds_up_to_scikit_survivals_discordant_pairs():
    random = np.random.default_rng(0)
    days, events, risks = random.integers(1, 200, 500), random.random(500) < 0.6, random.integers(1, 50, 500) / 50
    answers = decoded(SURVIVAL, [{"risk": risk} for risk in risks])
    wrong = SURVIVAL.wrongness(answers, survival_labels(days, events.astype(int)))
    _, _, discordant, tied, _ = concordance_index_censored(events, days, risks)
    assert wrong.sum() * 499 / 2 == pytest.approx(discordant + tied / 2)


def test_survival_answers_in_words():
    answers = [
        412.4,
        1.7976931348623157e308,
        {"days": 9.25, "risk": 0.5, "curve": [1] * 10},
        {"risk_score": -1.5},
        None,
    ]
    texts = [["412 days"], ["never"], ["9.25 days", "risk 50.0%"], ["score -1.5"], []]
    assert SURVIVAL.answer_texts(decoded(SURVIVAL, answers)) == texts
    label = {"days": 1200.0, "event": 0, "competing": 1, "entry": 30.0}
    assert SURVIVAL.outcome_text(label) == "competing event on day 1,200, entered on day 30"


@pytest.mark.parametrize(("kind", "wrong"), [("class", [0.9, 0.3]), ("ordinal", [0.8, 0.2])])
def test_classes(kind, wrong):
    reader = case_reader(label_type_of(kind, ["low", "mid", "high"]))
    answer = {"scores": [0.1, 0.2, 0.7], "call": None}
    answers = decoded(reader, [answer, answer, None, answer | {"call": []}])
    labels = pl.DataFrame({"label": ["low", "high", "low", None]})
    assert reader.wrongness(answers, labels) == pytest.approx([*wrong, np.nan, np.nan], nan_ok=True)
    assert reader.answer_texts(answers)[1:] == [
        ["high 70%", "mid 20%", "low 10%"],
        [],
        ["no call", "high 70%", "mid 20%"],
    ]
