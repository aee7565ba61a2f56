import pytest
from cohorts import flow, prepared
from hypothesis import given, settings, strategies as st
from support import row, table, treated

import harness

EVERYONE = {"split": {"development": 0}}


def subject(name, drugs, progressions=(), end=(900, "LAST_CONTACT")):
    rows = [row(name, -30, "DIAGNOSIS//breast"), row(name, *end)]
    rows += [row(name, day, "SYSTEMIC_THERAPY", text=agent) for day, agent in drugs]
    return rows + [row(name, day, "PROGRESSION") for day in progressions]


RELAPSED = subject("relapsed", [(0, "a")], [500])


@pytest.mark.parametrize(
    ("drugs", "progressions", "by_progression", "by_new_agent"),
    [
        ([(0, "a"), (84, "b")], [], None, 84),
        ([(0, "a"), (28, "b"), (90, "B")], [], None, None),
        ([(0, "a"), (29, "b")], [], None, 29),
        ([(0, "a"), (84, "b"), (400, "c")], [380], 400, 84),
        ([(0, "a"), (400, "a")], [380], 400, None),
        ([(0, "a"), (365, "b"), (366, "c")], [380], 366, 365),
        ([(0, "a"), (25, "b")], [20], None, None),
        ([(0, "a"), (60, "a"), (200, "b")], [-10], 200, 200),
        ([(0, "a"), (None, "b")], [100], None, None),
    ],
)
def test_each_rule_finds_the_second_line(drugs, progressions, by_progression, by_new_agent):
    data = table(RELAPSED + subject("a", drugs, progressions))
    for rule, day in {"auto": by_progression, "new_agent": by_new_agent}.items():
        assert prepared(data, "ttnt_breast", lines=rule)[0]["a"] == ((day, 1) if day else (900, 0))


def second_line(drugs, progressions, rule):
    """The rules as the manual words them, one drug at a time."""
    start = min(day for day, _ in drugs)
    regimen = {agent for day, agent in drugs if day <= start + 28}
    for day, agent in sorted(drugs):
        new = agent not in regimen
        progressed = any(p <= day + 14 and (new or p > start + 14) for p in progressions)
        continued = any(other == agent and day - 45 <= before < day for before, other in drugs)
        if day > start + 28 and not continued and (new if rule == "new_agent" else progressed):
            return (day - start, 1)
    return (900 - start, 0)


days = st.integers(0, 90)
histories = st.tuples(st.lists(st.tuples(days, st.sampled_from("abc")), min_size=1), st.lists(days, max_size=2))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(histories, min_size=5, max_size=20), st.sampled_from(["progression", "new_agent"]))
def test_derived_lines_agree_with_a_plain_loop(histories, rule):
    rows = [fact for n, history in enumerate(histories) for fact in subject(f"s{n}", *history)]
    labels, cases = prepared(table(RELAPSED + rows), "ttnt_breast", lines=rule)
    assert [labels[f"s{n}"] for n in range(len(histories))] == [second_line(*h, rule) for h in histories]
    assert not any("PROGRESSION" in case.text() or case.events["day"].max() > 0 for case in cases.values())


def test_recorded_lines_win_and_a_named_rule_is_stated():
    drugs = subject("a", [(0, "a"), (84, "b")])
    recorded = table([*drugs, row("a", 0, "LINE_OF_THERAPY", 1), row("a", 300, "LINE_OF_THERAPY", 2)])
    assert prepared(recorded, "ttnt_breast")[0] == {"a": (300, 1)}
    assert prepared(recorded, "ttnt_breast", lines="new_agent")[0] == {"a": (84, 1)}
    assert "new_agent rule" in " ".join(flow(table(drugs), "ttnt_breast", **EVERYONE)["notes"])
    with pytest.raises(harness.InputError, match="lines=progression needs dated rows of PROGRESSION"):
        prepared(table(drugs), "ttnt_breast", lines="progression")


@pytest.mark.parametrize(("deaths", "noted"), [(4, False), (5, True)])
def test_a_task_that_is_mostly_deaths_says_so(deaths, noted):
    rows = subject("switched", [(0, "a"), (84, "b")])
    rows += [fact for n in range(deaths) for fact in subject(f"s{n}", [(0, "a")], end=(50, "MEDS_DEATH"))]
    cohort = flow(table(rows), "ttnt_breast", **EVERYONE)
    assert cohort["event_types"] == {"death": deaths, "next line": 1}
    assert any("83% of the events are deaths" in note for note in cohort["notes"]) == noted


def test_a_landmark_before_cohort_entry_is_excluded_and_counted():
    rows = [row("late", 1, "COHORT_ENTRY"), row("same day", 0.5, "COHORT_ENTRY"), row("early", -5, "COHORT_ENTRY")]
    for name in ("late", "same day", "early", "unknown"):
        rows += [*treated(name), row(name, 90, "MEDS_DEATH")]
    assert flow(table(rows), **EVERYONE)["excluded"] == {"first line before entering the cohort (immortal time)": 1}
    assert "COHORT_ENTRY" not in prepared(table(rows))[1]["early"].text()


def test_a_cohort_that_lost_all_its_survivors_says_so():
    rows = [*treated("dead"), row("dead", 90, "MEDS_DEATH"), *treated("alive")]
    assert "Add LAST_CONTACT rows" in flow(table(rows), **EVERYONE)["notes"][0]


def next_line(drugs, progressions=()):
    return prepared(table(subject("a", drugs, progressions)), "ttnt_breast")[0]["a"]


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [
        ("Taxol", "paclitaxel", (900, 0)),
        ("tamoxifen citrate", "Tamoxifen (Nolvadex)", (900, 0)),
        ("trastuzumab", "Kadcyla", (200, 1)),
        ("doxorubicin", "Doxil", (200, 1)),
    ],
)
def test_a_brand_and_its_generic_are_one_drug(first, second, label):
    assert next_line([(0, first), (200, second)]) == label


def test_a_further_dose_after_a_progression_starts_no_line():
    assert next_line([*((day, "a") for day in range(0, 230, 21)), (260, "b")], [200]) == (260, 1)
