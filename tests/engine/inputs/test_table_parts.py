import csv
import random
from pathlib import Path

import polars as pl
import pytest

import harness
from harness import tables
from harness.inputs import table_parts, text_files


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(text_files, "PART_BYTES", 100)
    monkeypatch.setattr(table_parts, "PART_ROWS", 7)


def parts(path, **options):
    return list(tables.read_parts(Path(path), ["id"], ["text", "absent"], layout=tables.Layout(), **options))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_parts_of_a_text_file_hold_what_was_written(seed, encoding):
    choices = random.Random(seed).choices
    rows = [(str(n), "a" + "".join(choices(["é", '"', "\n", ", ", "word "], k=n % 9)) + "z") for n in range(40)]
    with Path("t.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([["Title"], ["Other", "ID", "Text"], *(["x", *row] for row in rows)])
    found = parts("t.csv")
    assert len(found) > 3
    assert pl.concat(part.frame for part in found).rows() == rows
    assert pl.concat(part.rows for part in found).to_list() == list(range(3, 43))


def test_the_parts_of_a_parquet_file_keep_their_row_numbers():
    pl.DataFrame({"other": 0, "ID": range(1, 21)}).write_parquet("t.parquet")
    for found in (parts("t.parquet"), parts("in.zip/t.parquet", content=Path("t.parquet").read_bytes())):
        assert [part.frame.shape for part in found] == [(7, 1), (7, 1), (6, 1)]
        assert all(part.rows.to_list() == part.frame["id"].to_list() for part in found)


def test_a_fault_in_a_later_part_is_named_by_its_row_in_the_file():
    Path("t.csv").write_text("id,text\n" + "1,word\n" * 50 + "2,too,many\n")
    with pytest.raises(harness.InputError, match=r"t\.csv, row 52: 3 cells under 2"):
        parts("t.csv")


def test_quote_marks_between_bare_tabs_are_text():
    content = b'id\ttext\n1\t"Big" toe\n2\t5" needle\n'
    assert parts("t.csv", content=content, bare_tabs=True)[0].frame["text"].to_list() == ['"Big" toe', '5" needle']


@pytest.mark.parametrize("content", [b"", b"\n", b"id,text", b"id,text\n\n"])
def test_a_file_without_rows_has_no_parts(content):
    assert parts("t.csv", content=content) == []
