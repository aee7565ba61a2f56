"""What is computed a block at a time, against the plain way."""

import hashlib
import hmac
import struct
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from harness.plugin.case import case_digests
from harness.stages.prepare import characteristics, gated_rows
from harness.store.answer_key import AnswerKey
from harness.store.folder import RunFolder


@pytest.fixture(params=[pl.String, pl.Enum(["unused", "c", "b", "a"])])
def rows(request):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "position": np.sort(random.integers(0, 40, 300)).astype(np.uint32),
            "day": -random.integers(0, 9, 300),
            "code": pl.Series(random.choice(list("abc"), 300)).cast(request.param),
            "numeric_value": random.random(300),
            "text_value": random.choice([None, "", "high"], 300).tolist(),
        }
    )


def test_patients_are_counted_once_for_each_code(rows, monkeypatch):
    monkeypatch.setattr(characteristics, "BLOCK_ROWS", 5)
    counts = characteristics.code_counts(SimpleNamespace(evidence={"all": rows}), "all")
    assert dict(counts.rows()) == dict(rows.group_by("code").agg(pl.col("position").n_unique()).rows())


def test_a_digest_is_the_hash_of_its_cells(rows, monkeypatch):
    def of_text(text):
        return bytes(8) if text is None else hashlib.sha256(text.encode()).digest()[:8]

    def of_row(_, day, code, number, text):
        return struct.pack("<d", day) + of_text(code) + struct.pack("<d", number) + of_text(text)

    monkeypatch.setattr("harness.plugin.case.BLOCK_ROWS", 50)
    cases = rows.partition_by("position")
    expected = [hashlib.sha256(b"".join(of_row(*row) for row in case.rows())).hexdigest()[:32] for case in cases]
    assert case_digests(rows, np.array([case.height for case in cases])) == expected


def test_a_case_id_is_the_hmac_of_the_subject_id(tmp_path):
    ids = AnswerKey(RunFolder(tmp_path)).case_ids(pl.Series(["1", "Zoë"]))
    salt = (tmp_path / "answers/salt").read_bytes()
    assert ids.to_list() == [hmac.digest(salt, id.encode(), "sha256")[:10].hex() for id in ("1", "Zoë")]


@pytest.mark.parametrize("count", [1, 30, 3000])
def test_rows_are_ordered_as_by_all_their_columns(count):
    random = np.random.default_rng(count)
    rows = pl.DataFrame({name: random.choice([None, 7, 8, 9], count).tolist() for name in gated_rows._ORDER})
    code = pl.col("code").fill_null(7).cast(pl.String).cast(pl.Enum(list("789")))
    rows = rows.cast(pl.Int64).with_columns(pl.col("rank").fill_null(5), code, pl.col("time").cast(pl.Datetime))
    assert rows[gated_rows._order_of(rows)].equals(rows.sort(gated_rows._ORDER))
