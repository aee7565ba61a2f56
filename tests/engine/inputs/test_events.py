from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, strategies as st

import harness

CLEAN = """subject_id,time,code,numeric_value,text_value,available_time
1,2020-01-25,LAB,1234.5,,2020-02-03
2,2020-03-04 14:30,NOTE,,"tired; no ""pain"", 2 cm",
"""


def read(text, name="events.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return harness.read_events(name)


def column(name, *cells):
    others = {"subject_id": "1", "time": "2020-01-01", "code": "X"}
    frame = pl.DataFrame({name: cells}).with_columns(**{k: pl.lit(v) for k, v in others.items() if k != name})
    return harness.read_events(frame)[name].to_list()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        'Export of "events"\n\n' + CLEAN + ",,,,,\n\n",
        CLEAN.replace("\n2", "\n   \n\n2"),
        CLEAN.replace("subject_id", "Subject ID ").replace("available_time", "AVAILABLE TIME"),
        CLEAN.replace(",", ", ").replace(",  2", ", 2"),
        CLEAN.replace(",", ";").replace("; 2", ", 2").replace("1234.5", "1.234,5"),
        CLEAN.replace(",", "\t").replace('"tired; no ""pain""\t 2 cm"', 'tired; no "pain", 2 cm'),
        CLEAN.replace("1234.5", '"1,234.5"').replace("\n1,", "\n1.0,").replace("NOTE,", "NOTE,NA"),
        CLEAN.replace("2020-01-25", "25/01/2020").replace("2020-02-03", "3/2/2020"),
        CLEAN.replace("2020-01-25", "1/25/2020").replace("2020-03-04 14:30", "3/4/2020 2:30 PM"),
        CLEAN.replace("2020-01-25", "25-Jan-2020").replace("2020-02-03", '"February 3, 2020"'),
        CLEAN.replace("2020-01-25", "25JAN2020:00:00:00").replace("2020-03-04 14:30", "04MAR2020:14:30:00.000"),
        CLEAN.replace("2020-01-25", "25jan2020").replace("2020-03-04 14:30", "04-MAR-2020 14:30:00.00"),
        CLEAN.replace("1234.5,", "1234.5,#NULL!").replace("NOTE,", "NOTE,#NULL!").replace('cm",', 'cm",#NULL!'),
        CLEAN.replace("1234.5,", "1234.5,.").replace("NOTE,", "NOTE,.a").replace('cm",', 'cm",.'),
        CLEAN + "Total,,,1234.5,,\n",
        CLEAN.replace("\n2,", "\n" + CLEAN.partition("\n")[0] + "\n2,"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("1234.5", "\uff11234\uff0e5"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    expected = [
        ("1", datetime(2020, 1, 25), "LAB", 1234.5, None, datetime(2020, 2, 3), "ehr", None),
        ("2", datetime(2020, 3, 4, 14, 30), "NOTE", None, 'tired; no "pain", 2 cm', None, "ehr", None),
    ]
    assert read(text).rows() == read(CLEAN).rows() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2020-01-25", "03/04/2020"), "row 2, column time: '03/04/2020' could be day first or month"),
        (CLEAN.replace("2020-01-25", "43855"), "row 2, column time: '43855' is not a date"),
        (CLEAN.replace("2020-01-25", "25/01/20"), "two-digit year; .* data.pivot_year="),
        (CLEAN.replace("2020-02-03", "2020-02-30"), "column available_time: '2020-02-30' is not a date"),
        (CLEAN.replace("1234.5", '"1,234"'), "thousands comma or a decimal comma"),
        (CLEAN.replace("1234.5", "Mrs Private"), "row 2, column numeric_value: the cell is not a finite number"),
        (CLEAN.replace("available_time", "avaliable_time"), "looks like 'available_time'"),
        (CLEAN.replace("text_value", "TIME"), "time appears twice"),
        (CLEAN.replace(",code,", ",what,"), "no column named code; it has subject_id, time, what, numeric_value"),
        (CLEAN + "3,2020-01-01,,,,\n", "row 4, column code: the cell is empty"),
        (CLEAN + "3,2020-01-01,NOTE,,a,b,c\n", "row 4: 7 cells under 6 column names"),
        (CLEAN + '3,2020-01-01,NOTE,,"open\n4,2020-01-01,X,,,\n', "row 4: a quoted cell does not end"),
        (CLEAN + '3,2020-01-01,NOTE,,"big,\n4,2020-01-01,NOTE,,3",\n', "row 4, column text_value: a stray quote"),
        (CLEAN.replace("2020-01-25", "25/01/2020").replace("14:30", "00:00:00"), "day and month may be swapped"),
        (CLEAN.replace("LAB", "é").encode("cp1252") + b"\x81\x8d\n", "not UTF-8, UTF-16 or Windows-1252"),
        (CLEAN.replace("14:30", "25:00 pm"), "row 3, column time: the cell is not a date"),
        (CLEAN.replace("14:30", "13:00 am"), "is not a date"),
        (CLEAN.replace("2020-01-25", "3 marraskuuta 2020"), "row 2, column time: the cell is not a date"),
        (CLEAN.replace("2020-01-25", "3 Junk 2020"), "is not a date"),
        (CLEAN.partition("\n")[0], "no rows below the header"),
        ("", "the file is empty"),
    ],
)
def test_an_unclear_file_is_refused_with_the_place_and_cause(text, message):
    with pytest.raises(harness.InputError, match=f"events.csv.*{message}"):
        read(text)


@given(st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=5))
def test_iso_times_are_read_exactly(times):
    assert column("time", *(time.isoformat() for time in times)) == times


def test_offsets_move_to_the_easternmost_and_midnight_stays_a_date():
    written = ["2020-01-01T10:00+02:00", "2020-01-01T11:00+0200", "2020-01-01T10:00Z", "2020-01-01T00:00Z"]
    assert [time.hour for time in column("time", *written)] == [10, 11, 12, 0]


def test_no_time_slips_to_an_earlier_date():
    written = ["2020-01-01T10:00+01:00", "2020-01-02T10:00+01:00", "2020-07-01T00:30+02:00"]
    assert column("time", *written)[2] == datetime(2020, 7, 1, 0, 30)
    zones = {"time": "America/New_York", "available_time": "UTC"}
    typed = read(CLEAN).with_columns(pl.col(name).dt.replace_time_zone(zone) for name, zone in zones.items())
    assert harness.read_events(typed)["available_time"][0] == datetime(2020, 2, 3)


def test_rs_na_is_an_empty_cell_and_an_unrelated_column_is_no_near_miss():
    assert column("text_value", "NA", "None") == [None, "None"]
    for name in ("mortality", "numeric_value_unit", "next_value", "unavailable_time", "text_value_2"):
        assert column(name, "x") == ["x"]


def test_parquet_keeps_its_types():
    typed = read(CLEAN).with_columns(
        pl.col("subject_id").cast(pl.Int64),
        pl.col("time").dt.replace_time_zone("Asia/Tokyo"),
        pl.col("available_time").cast(pl.Date),
        pl.col("code").cast(pl.Categorical),
    )
    typed.write_parquet("events [1].parquet")
    assert harness.read_events("events [1].parquet").equals(read(CLEAN))
    assert column("numeric_value", *pl.Series([3.5, float("nan")], dtype=pl.Float32)) == [3.5, None]


def test_a_file_that_no_other_source_reads_is_named_as_no_event_table():
    Path("calls.csv").write_text("sample,call\na,Ph\n")
    with pytest.raises(harness.InputError, match=r"calls\.csv: found no header .* event table has; 'harness list'"):
        harness.prepare(task="os_breast", data="calls.csv")
