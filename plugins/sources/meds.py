"""A data set in the Medical Event Data Standard (MEDS)."""

from pathlib import Path

import polars as pl

import harness
from harness import tables

MAX_SHARDS = 100_000
_OUR_COLUMNS = {"available_time", "modality", "path"}


class Meds(harness.Source):
    """A MEDS folder, with its splits and code descriptions, or a single MEDS Parquet file: data=PATH."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        if path.is_dir():
            return any(_data_folder(path).rglob("*.parquet")) or any(map(cls.claims, path.glob("*.parquet")))
        try:
            schema = pl.scan_parquet(path, glob=False).collect_schema() if path.suffix.lower() == ".parquet" else {}
        except (OSError, pl.exceptions.PolarsError):
            return False  # the event table's source says what is wrong
        return schema.get("subject_id") == pl.Int64 and "code" in schema and not _OUR_COLUMNS & set(schema)

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the path of the MEDS folder or file, as in data=my_meds")
        shards = _find_shards(self.path)
        notes: list[str] = []
        parts = [_read_shard(shard, notes) for shard in shards]
        events = pl.concat(parts, how="diagonal_relaxed")
        if events["available_time"].null_count() == events.height:
            notes.append("These data have no availability times, so each row counts as known when it happened.")
        if "LAST_CONTACT" not in events["code"].unique().str.to_uppercase():
            last = events.group_by("subject_id").agg(pl.col("time").max(), code=pl.lit("LAST_CONTACT"))
            events = pl.concat([events, last.with_columns(modality=pl.lit("ehr"))], how="diagonal")
            notes.append("These data have no LAST_CONTACT rows, so each subject's last dated row stands in for one.")

        root = _data_folder(self.path).absolute().parent
        codes, splits = (root / "metadata" / f"{name}.parquet" for name in ("codes", "subject_splits"))
        return harness.Dataset(
            _described(events, codes) if codes.is_file() else events,
            notes=tuple(dict.fromkeys(notes)),
            subjects=_read_splits(splits) if splits.is_file() else _splits_by_folder(shards, parts),
            files=(*shards, *filter(Path.is_file, (codes, splits))),
            checked=True,
        )


def _data_folder(path: Path) -> Path:
    """Users give the data set's root, or the `data` folder in it."""
    is_inside = path.absolute().name == "data" and (path.absolute().parent / "metadata").is_dir()
    return path if is_inside else path / "data"


def _find_shards(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = _data_folder(path).rglob("*.parquet") if _data_folder(path).is_dir() else path.glob("*.parquet")
    shards = sorted(file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts))
    if len(shards) > MAX_SHARDS or sum(shard.stat().st_size for shard in shards) > tables.MAX_BYTES:
        raise harness.InputError(f"{path}: MEDS may hold at most {MAX_SHARDS:,} files and {tables.MAX_BYTES >> 30} GB")
    shards = [shard for shard in shards if not _is_empty(shard)]
    if not shards:
        raise harness.InputError(f"{path}: no Parquet file has any rows")
    return shards


def _is_empty(shard: Path) -> bool:
    try:
        return not pl.scan_parquet(shard, glob=False).select(pl.len()).collect().item()
    except (OSError, pl.exceptions.PolarsError):
        return False  # reading it names the cause


def _read_shard(shard: Path, notes: list[str]) -> pl.DataFrame:
    events = harness.read_events(shard)
    has_numbers = events["numeric_value"].null_count() < events.height
    if not has_numbers and events.schema.get("value", pl.String).is_numeric():
        numbers = tables.numbers(tables.read_table(shard, ["value"], what="MEDS"), "value")
        events = events.drop("value").with_columns(numeric_value=numbers)
        notes.append("The column 'value' is read as numeric_value.")
    if events["path"].null_count() < events.height:
        paths = {path: str(shard.absolute().parent / path) for path in events["path"].drop_nulls().unique()}
        events = events.with_columns(pl.col("path").replace(paths))
    return events


def _described(events: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Put each code's description in the empty `text_value`, where it cannot be mistaken for a missing result."""
    table = tables.read_table(path, ["code"], ["description"], what="codes")
    codes = pl.DataFrame([tables.text(table, "code"), tables.text(table, "description")]).drop_nulls()
    codes = codes.unique("code", keep="first")
    description = pl.col("code").replace_strict(codes["code"], codes["description"], default=None)
    number = pl.col("numeric_value")
    text = pl.col("text_value")
    with_results = events.filter(number.is_not_null() | text.is_not_null())["code"].unique()
    wanted = number.is_not_null() | ~pl.col("code").is_in(with_results.implode())
    return events.with_columns(text.fill_null(pl.when(wanted).then(description)))


def _read_splits(path: Path) -> pl.DataFrame:
    table = tables.read_table(path, ["subject_id", "split"], what="splits")
    return pl.DataFrame([tables.identifiers(table, "subject_id"), tables.text(table, "split")])


def _splits_by_folder(shards: list[Path], parts: list[pl.DataFrame]) -> pl.DataFrame | None:
    """Without a file of splits, shards that lie in `train`, `tuning` and `held_out` folders give them."""
    names = [shard.parent.name for shard in shards]
    if not {"held_out"} < set(names) <= {"train", "tuning", "held_out"}:
        return None
    subjects = (part.select("subject_id").unique() for part in parts)
    return pl.concat(ids.with_columns(split=pl.lit(name)) for ids, name in zip(subjects, names, strict=True))
