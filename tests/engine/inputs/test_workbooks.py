from datetime import datetime
from pathlib import Path

import pytest
import xlsxwriter

import harness
from harness import tables

HEADER = ["subject_id", "time", "code", "numeric_value"]


def workbook(**sheets):
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(rows):
                sheet.write_row(number, 0, cells)
    return "book.xlsx"


def test_cells_keep_their_values_below_a_title_and_beside_other_sheets():
    rows = [
        [],
        ["Export"],
        HEADER,
        [17, datetime(2020, 4, 3, 14, 30), "LAB", 0.1234567],
        [],
        ["007", "2020-04-03", "X"],
    ]
    events = harness.read_events(workbook(about=[["Read me"]], blank=[], events=rows))
    assert events[HEADER].rows() == [
        ("17", datetime(2020, 4, 3, 14, 30), "LAB", 0.1234567),
        ("007", datetime(2020, 4, 3), "X", None),
    ]


def test_an_error_names_the_sheets_own_row():
    with pytest.raises(harness.InputError, match="row 4, column time: '43855' is not a date"):
        harness.read_events(workbook(events=[[], HEADER, [1, "2020-01-01", "X"], [1, 43855, "X"]]))


def test_of_two_sheets_that_fit_none_is_guessed():
    path = workbook(old=[HEADER, [1, "", "A"]], new=[HEADER, [1, "", "B"]])
    with pytest.raises(harness.InputError, match="'old' and 'new' both fit"):
        harness.read_events(path)
    assert tables.read_table(path, HEADER, what="", layout=tables.Layout(sheet="New")).column("code")[0] == "B"


def test_a_file_that_is_no_workbook_is_refused():
    Path("book.xlsx").write_text("subject_id,time,code")
    with pytest.raises(harness.InputError, match="not a readable Excel workbook"):
        harness.read_events("book.xlsx")


def test_small_numbers_keep_their_digits():
    numbers = [1e-12, 3e-12, 0.1234567890123, 5]
    events = harness.read_events(workbook(events=[HEADER, *([1, "", "X", number] for number in numbers)]))
    assert events["numeric_value"].to_list() == numbers
