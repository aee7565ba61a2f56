from pathlib import Path

import polars as pl
import pytest
import yaml
from cohorts import flow, prepared, shared
from support import row, table, treated

import harness


def shard(*subjects):
    rows = []
    for n in subjects:
        rows += [
            *treated(str(n)),
            row(str(n), -5, "LAB//1", 3.9),
            row(str(n), -4, "LAB//1"),
            row(str(n), -3, "ICD//I10"),
        ]
        rows += [row(str(n), 100 * n, "MEDS_DEATH" if n % 2 else "VISIT")]
    meds = table(rows).select("subject_id", "time", "code", "numeric_value")
    return meds.cast({"subject_id": pl.Int64, "numeric_value": pl.Float32})


@pytest.fixture
def folder():
    for name, rows in {"train/0": shard(1, 2), "held_out/0": shard(3, 4), "tuning/0": shard(1).clear()}.items():
        rows.write_parquet(f"meds/data/{name}.parquet", mkdir=True)
    codes = pl.DataFrame({"code": ["LAB//1", "ICD//I10"], "description": ["Albumin", "Hypertension"]})
    codes.with_columns(parent_codes=["X"]).write_parquet("meds/metadata/codes.parquet", mkdir=True)
    splits = pl.DataFrame({"subject_id": [1, 2, 3, 4], "split": ["train", "tuning", "held_out", "held_out"]})
    splits.write_parquet("meds/metadata/subject_splits.parquet")
    return "meds"


def test_a_folder_brings_its_split_and_descriptions(folder):
    labels, cases = prepared(folder)
    assert labels == {"3": (300, 1), "4": (400, 0)}
    assert "LAB//1: 3.9 Albumin\nDay -4\nLAB//1\nDay -3\nICD//I10: Hypertension" in cases["3"].text()
    assert cases["3"].value("LAB//1") == 3.9
    assert "last dated row stands in" in " ".join(flow(folder)["notes"])


def test_a_damaged_shard_is_named(folder):
    Path("meds/data/train/1.parquet").write_text("damaged")
    with pytest.raises(harness.InputError, match=r"1\.parquet: not a readable table"):
        prepared(folder)


def test_a_single_file_keeps_its_own_last_contacts_and_its_value_column():
    rows = pl.concat(
        [shard(2), shard(2).tail(1).with_columns(pl.col("time").dt.offset_by("-50d"), code=pl.lit("LAST_CONTACT"))]
    )
    rows.rename({"numeric_value": "value"}).write_parquet("flat.parquet")
    labels, cases = prepared("flat.parquet")
    assert (labels, cases["2"].value("LAB//1")) == ({"2": (150, 0)}, 3.9)


def test_the_mimic_demo():
    task = {"question": "?", "ranking": "uno_c", "population": {"diagnosis": "MEDS_BIRTH"}}
    Path("own.yaml").write_text(yaml.safe_dump(task | {"landmark": {"code": "HOSPITAL_ADMISSION*", "line": None}}))
    labels, cases = prepared(shared("mimic_demo_meds"), "own.yaml")
    assert (len(labels), sum(event for _, event in labels.values())) == (100, 31)
    assert (
        sum(
            case.events.filter(pl.col("code").str.starts_with("LAB"))["numeric_value"].count()
            for case in cases.values()
        )
        > 100
    )


def test_the_split_is_found_from_the_data_folder_or_from_the_folders_names(folder):
    assert set(prepared("meds/data")[0]) == {"3", "4"}
    Path("meds/metadata/subject_splits.parquet").unlink()
    assert set(prepared(folder)[0]) == {"3", "4"}


def test_a_death_with_details_is_a_death_and_a_split_may_have_any_name(folder):
    held_out = shard(3, 4).with_columns(pl.col("code").replace("MEDS_DEATH", "MEDS_DEATH//registry"))
    held_out.write_parquet("meds/data/held_out/0.parquet")
    splits = pl.DataFrame({"subject_id": [1, 2, 3, 4], "split": ["train", "train", "held_out", "second_site"]})
    splits.write_parquet("meds/metadata/subject_splits.parquet")
    assert prepared(folder)[0] == {"3": (300, 1), "4": (400, 0)}


def test_a_split_with_no_known_name_is_not_set_aside_silently(folder, caplog):
    splits = pl.DataFrame({"subject_id": [1, 2, 3, 4], "split": ["north", "north", "south", "south"]})
    splits.write_parquet("meds/metadata/subject_splits.parquet")
    prepared(folder)
    assert "give split.by=split" in caplog.text


def test_modifiers_are_shown_and_numbers_in_two_units_are_two_codes(folder):
    def write(*units):
        unit = pl.when(pl.col("numeric_value").is_not_null(), code="LAB//1").then(pl.lit(units[0]))
        first = shard(3).with_columns(u=unit, side=pl.when(code="DIAGNOSIS//breast").then(pl.lit("left")))
        second = shard(4).with_columns(u=unit.replace(units[0], units[1]), ward=pl.lit("private"))
        pl.concat([first, second], how="diagonal").write_parquet("meds/data/held_out/0.parquet")

    Path("meds/metadata/dataset.json").write_text('{"code_modifier_columns": ["u", "side"]}')
    write("g/dL", "g/dL")
    cases = prepared(folder)[1]
    assert "DIAGNOSIS//breast: left\nDay -5\nLAB//1: 3.9 g/dL Albumin" in cases["3"].text()
    assert "private" not in cases["4"].text()
    write("g/dL", "g/L")
    cases = prepared(folder)[1]
    assert (cases["3"].value("LAB//1//g/dL"), cases["4"].value("LAB//1//g/L")) == (3.9, 3.9)


def test_one_id_in_two_shards_is_refused_unless_they_hold_other_codes_or_the_user_says_so(folder):
    shard(3).filter(code="ICD//I10").with_columns(code=pl.lit("DRUG")).write_parquet("meds/data/held_out/1.parquet")
    assert "DRUG" in prepared(folder)[1]["3"].text()
    shard(3).write_parquet("meds/data/held_out/1.parquet")
    with pytest.raises(harness.InputError, match=r"0\.parquet and .*1\.parquet both hold patient 3"):
        prepared(folder)
    assert prepared({"use": folder, "same_subjects": True})[0]["3"] == (300, 1)
