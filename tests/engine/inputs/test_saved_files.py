"""Files as Excel, SAS, SPSS and Stata save them."""

from datetime import date, datetime
from pathlib import Path

import polars as pl
import pyreadstat
import pytest
from cohorts import prepared
from hypothesis import given, strategies as st

import harness
from harness import tables
from harness.inputs import cells


def saved(text, encoding="utf-8", required=("id",), **layout):
    Path("t.csv").write_bytes(text.encode(encoding))
    return tables.read_table("t.csv", required, what="", layout=tables.Layout(**layout))


def of(**columns):
    return tables.read_table(pl.DataFrame(columns), list(columns), what="test")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("word", ["5 µm", "×10³/µL", "naïve", "Größe – 3 €", "plain"])
def test_text_reads_alike_in_each_usual_encoding(word, encoding):
    table = saved("id\tnote\r\n" + "1\tsome words\r\n" * 20_000 + f"2\t{word}\r\n", encoding)
    assert table.column("note")[-1] == word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;x\n1;1.493\n2;12,5\n", [1493, 12.5]),
        ("id;x\n1;1.493\n2;1.200.000\n", [1493, 1_200_000]),
        ("id;x\n1;1.493\n2;0.434\n", [1.493, 0.434]),
        ("id;x\n1;1.493\n2;43.5\n", [1.493, 43.5]),
        ("id;x;y\n1;1.493;0,25\n2;434;3\n", [1493, 434]),
        ("id;x;y\n1;1.493;0.25\n2;434;3\n", [1.493, 434]),
        ("id;x;y\n1;1,493;0,25\n2;434;3\n", [1.493, 434]),
        ("id,x\n1,1.493\n2,434\n", [1.493, 434]),
        ("id\tx\n1\t7.493\n2\t4\n", [7.493, 4]),
    ],
)
def test_a_point_before_three_digits_is_settled_by_the_other_rows(text, expected):
    assert tables.numbers(saved(text), "x").to_list() == expected


@pytest.mark.parametrize(
    "text",
    [
        "id;x\n1;1.493\n2;434\n",
        "id\tx\n1\t1.493\n2\t434\n",
        "id;x;icd\n1;1.493;174.9\n2;434;\n",
        "id\tx\ty\n1\t1.493\t0,25\n2\t434\t\n",
    ],
)
def test_otherwise_it_is_refused_until_the_mark_is_stated(text):
    with pytest.raises(harness.InputError, match=r"row 2, column x: '1\.493' is ambiguous.*data\.decimal"):
        tables.numbers(saved(text), "x", lenient=True)
    assert tables.numbers(saved(text, decimal="comma"), "x").to_list() == [1493, 434]
    assert tables.numbers(saved(text, decimal="point"), "x").to_list() == [1.493, 434]


SPELLINGS = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d %H:%M", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"]
SPELLINGS += ["%d.%m.%Y", "%d/%m/%y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%b-%d", "%d/%m/%Y %I:%M %p"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_guard_knows_every_spelling_that_the_reader_does(spelling):
    days = [datetime(1931, 11, 21), datetime(2030, 2, 3), datetime(2000, 9, 1)]
    written = [day.strftime(spelling) for day in days]
    assert tables.times(of(x=written), ["x"], day_first=True, pivot_year=2030)[0].to_list() == days
    with pytest.raises(harness.InputError, match="holds dates"):
        tables.values(of(x=[*written, *["not done"] * 5]), "x")


def test_the_guard_knows_dates_stored_as_numbers_and_passes_other_results():
    for number in (20200131, 20200131.0):
        assert tables.holds_dates(of(x=[number]), "x")
    for results in (["3+4", "4+3"], ["120/80"], ["12345678", "20200131", "30405060"], ["8500/3"], ["C50.9"], ["2020"]):
        assert not tables.holds_dates(of(x=results), "x")


def test_the_order_of_a_date_with_a_two_digit_year_is_not_guessed():
    assert tables.times(of(x=["25/01/20", "03/02/50"]), ["x"], pivot_year=2025)[0][1] == datetime(1950, 2, 3)
    with pytest.raises(harness.InputError, match="day first or year first"):
        tables.times(of(x=["20-01-25", "19-03-04"]), ["x"], pivot_year=2025)


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["2.02001E+11", "2.02002E+11"], "a spreadsheet has rounded"),
        (["17", "2,02E+11"], "a spreadsheet has rounded"),
        (["2e+11", "3e+11"], "a spreadsheet has rounded"),
        (["123456789012345000", "123456789012346000"], "a spreadsheet has rounded"),
        (["1234567890123450112"], "a spreadsheet has rounded"),
        (pl.Series([202001001.0], dtype=pl.Float32), "a float has rounded"),
        (["a", "NA"], "marks a missing id"),
    ],
)
def test_ids_that_could_merge_patients_are_refused(ids, cause):
    with pytest.raises(harness.InputError, match=cause):
        tables.identifiers(of(id=ids), "id")


def test_exact_ids_are_kept():
    assert tables.identifiers(of(id=["99999", "1e+05"]), "id").to_list() == ["99999", "100000"]
    for ids in (["12E3", "1E5"], ["123456789012345000", "123456789012345678"]):
        assert tables.identifiers(of(id=ids), "id").to_list() == ids


@given(st.lists(st.integers(1, 2**63 - 1), min_size=1, max_size=5))
def test_integer_ids_are_never_taken_for_rounded(ids):
    assert tables.identifiers(of(id=ids), "id").to_list() == list(map(str, ids))


def test_totals_are_dropped_but_a_result_of_that_name_is_not():
    text = "test,id,x\nTotal,1,5\nHb,2,6\nSubtotal,,11\n,Grand total:,11\n,Mean,5.5\n"
    assert saved(text).frame.rows() == [("Total", "1", "5"), ("Hb", "2", "6")]


@pytest.mark.parametrize(
    "footer",
    ["(2 rows affected)", "\nSource: registry,,\nExported on 2020-01-01", "Confidential", "Gesamtergebnis,11,"],
)
def test_a_footer_is_no_patient_but_an_id_without_values_is(footer):
    assert saved(f"id,x,y\nP 1,5,a\nP 2,6,b\nP 3,,\n{footer}\n").column("id").to_list() == ["P 1", "P 2", "P 3"]


PATIENTS = pl.DataFrame(
    {
        "id": [202001000001.0, 202001000002.0],
        "seen": [date(1958, 4, 12), date(2021, 6, 30)],
        "albumin": [3.9, None],
        "status": [1.0, 0.0],
        "nodes": [99.0, 4.0],
        "note": ["5 µm", ""],
    }
)
LABELS = {"status": {1: "Died of disease", 0: "Alive"}, "nodes": {99: "not examined"}}


@pytest.mark.parametrize(("suffix", "date_format"), [("sav", "EDATE10"), ("dta", "%tdDD/NN/CCYY"), ("xpt", "DATE11")])
def test_a_statistics_file_reads_like_its_csv(suffix, date_format):
    write = getattr(pyreadstat, {"xpt": "write_xport"}.get(suffix, f"write_{suffix}"))
    write(PATIENTS, f"t.{suffix}", variable_format={"seen": date_format})
    table = tables.read_table(f"t.{suffix}", ["ID"], what="")
    assert tables.identifiers(table, "ID").to_list() == ["202001000001", "202001000002"]
    assert tables.times(table, ["seen"])[0].to_list() == [datetime(1958, 4, 12), datetime(2021, 6, 30)]
    assert tables.numbers(table, "albumin").to_list() == [3.9, None]
    assert tables.text(table, "note").to_list() == ["5 µm", None]
    Path(f"t.{suffix}").write_text("damaged")
    with pytest.raises(harness.InputError, match=rf"t\.{suffix}: not a readable"):
        tables.read_table(f"t.{suffix}", ["id"], what="")


def test_a_labelled_value_reads_as_its_label_and_matches_by_its_number_too():
    pyreadstat.write_sav(PATIENTS, "t.sav", variable_value_labels=LABELS, missing_ranges={"albumin": [3.9]})
    table = tables.read_table("t.sav", ["id"], what="")
    assert tables.values(table, "status")[1].to_list() == ["Died of disease", "Alive"]
    assert [part.to_list() for part in tables.values(table, "nodes")] == [[None, 4], ["not examined", None]]
    assert tables.among(table, "status", ["1"]).to_list() == tables.among(table, "status", ["died*"]).to_list()
    assert cells.events(table, "status").to_list() == [True, False]
    assert tables.numbers(table, "albumin").to_list() == [None, None]


def test_labels_win_over_numbers_that_mean_the_opposite():
    pyreadstat.write_dta(PATIENTS, "t.dta", variable_value_labels={"status": {1: "alive", 0: "dead"}})
    assert cells.events(tables.read_table("t.dta", ["id"], what=""), "status").to_list() == [False, True]


def test_names_of_models_that_differ_in_case_are_one_model_and_totals_no_patient():
    Path("labels.csv").write_text("subject_id,days,event\na,10,1\nb,20,1\nc,30,0\nTotal,60,2\n")
    Path("mine.csv").write_text("subject_id,model,evidence,days\na,mine,ALL,1\nb,MINE,all,2\nc,Mine,All,3\nTOTAL,,,6\n")
    scoring = {"bootstrap": 0, "horizon_days": 25}
    scores = harness.score(labels="labels.csv", predictions="mine.csv", scoring=scoring).scores
    assert scores.filter(metric="uno_c")["model", "evidence", "value"].unique().rows() == [("mine", "all", 1.0)]


def test_a_data_frame_takes_the_settings_that_its_errors_name():
    rows = {"time": ["1/20/99", "1/20/99", "1/20/00"], "code": ["DIAGNOSIS//breast", "SYSTEMIC_THERAPY", "MEDS_DEATH"]}
    data = {"use": pl.DataFrame(rows).with_columns(subject_id=1), "pivot_year": 2025}
    assert prepared(data)[0] == {"1": (365, 1)}
