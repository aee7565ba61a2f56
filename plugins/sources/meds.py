"""A data set in the Medical Event Data Standard (MEDS)."""

import json
from pathlib import Path

import polars as pl

import harness
from harness import tables

MAX_SHARDS = 100_000
_STANDARD_WIDTH = 8
"""The columns that `read_events` puts first."""
_OUR_COLUMNS = {"available_time", "modality", "path"}


class Meds(harness.Source):
    """A MEDS folder, with its splits and code descriptions, or a single MEDS Parquet file: data=PATH."""

    class Options(harness.Source.Options):
        same_subjects: bool = False
        """Whether an id with the same codes in several files is one patient. MEDS keeps each patient in one file."""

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
        if len(parts) > 1 and not self.options.same_subjects:
            _refuse_shared_ids(shards, parts)
        events = pl.concat(parts, how="diagonal_relaxed")
        if events["available_time"].null_count() == events.height:
            notes.append("These data have no availability times, so each row counts as known when it happened.")
        if not events["code"].unique().str.contains("(?i)^LAST_CONTACT(//|$)").any():
            last = events.group_by("subject_id").agg(pl.col("time").max(), code=pl.lit("LAST_CONTACT"))
            events = pl.concat([events, last.with_columns(modality=pl.lit("ehr"))], how="diagonal")
            notes.append("These data have no LAST_CONTACT rows, so each patient's last dated row stands in for one.")

        root = _data_folder(self.path).absolute().parent
        codes, splits = (root / "metadata" / f"{name}.parquet" for name in ("codes", "subject_splits"))
        about = root / "metadata/dataset.json"
        modifiers = _modifier_columns(about, events)
        if codes.is_file():
            events = _described(events, codes, modifiers)
        metadata = [codes, splits, about] if modifiers else [codes, splits]
        return harness.Dataset(
            _with_modifiers(events, modifiers) if modifiers else events,
            notes=tuple(dict.fromkeys(notes)),
            subjects=_read_splits(splits) if splits.is_file() else _splits_by_folder(shards, parts),
            files=(*shards, *filter(Path.is_file, metadata)),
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


def _refuse_shared_ids(shards: list[Path], parts: list[pl.DataFrame]) -> None:
    """Files with different kinds of event, such as labs and drugs, may share their subjects."""
    subjects = pl.concat(part["subject_id"].unique() for part in parts)
    repeated = subjects.filter(subjects.is_duplicated()).unique()
    if repeated.is_empty():
        return
    pairs = pl.concat(
        part.select("subject_id", "code").join(repeated.to_frame(), on="subject_id").unique().with_columns(shard=number)
        for number, part in enumerate(parts)
    )
    shared = pairs.group_by("subject_id", "code").agg(pl.col("shard").sort()).filter(pl.col("shard").list.len() > 1)
    if shared.height:
        subject, _, (first, second, *_) = shared.sort("subject_id", "code").row(0)
        others = shared["subject_id"].n_unique() - 1
        raise harness.InputError(
            f"{shards[first]} and {shards[second]} both hold patient {subject}"
            + (f", and {others:,} more ids are in several files" if others else "")
            + ". If they are different patients, read the files through a mapping with subject_prefix. "
            "If they are the same, give data.same_subjects=true"
        )


def _modifier_columns(about: Path, events: pl.DataFrame) -> list[str]:
    """Those that the data set declares. Without a declaration, `unit`, which older data sets have."""
    try:
        declared = json.loads(about.read_bytes()).get("code_modifier_columns") if about.is_file() else None
    except (OSError, ValueError, AttributeError, RecursionError):
        raise harness.InputError(f"{about}: not a readable JSON object") from None
    if not isinstance(declared, list | None):
        raise harness.InputError(f"{about}: code_modifier_columns must be a list of column names")
    further = events.columns[_STANDARD_WIDTH:]
    return [name for name in further if name in (declared or ["unit"]) and not events.schema[name].is_nested()]


def _joined(modifiers: list[str], separator: str) -> pl.Expr:
    cells = pl.col(modifiers).cast(pl.String).str.strip_chars().replace("", None)
    return pl.concat_str(cells, separator=separator, ignore_nulls=True).replace("", None)


def _with_modifiers(events: pl.DataFrame, modifiers: list[str]) -> pl.DataFrame:
    """Show modifiers before the text. Where a code's numbers have several, as with two units, each is its own code."""
    code = pl.col("code")
    suffix = _joined(modifiers, "//")
    is_measured = pl.col("numeric_value").is_not_null() & (code.str.to_uppercase() != "LINE_OF_THERAPY")
    kinds = events.lazy().filter(is_measured).select(code, suffix=suffix).drop_nulls().unique().collect()["code"]
    is_split = is_measured & code.is_in(kinds.filter(kinds.is_duplicated()).unique().implode())
    shown = pl.when(~is_split).then(_joined(modifiers, " "))
    return events.with_columns(
        code=pl.concat_str(code, pl.when(is_split).then(suffix), separator="//", ignore_nulls=True),
        text_value=pl.concat_str(shown, "text_value", separator=" ", ignore_nulls=True).replace("", None),
    )


def _described(events: pl.DataFrame, path: Path, modifiers: list[str]) -> pl.DataFrame:
    """Put each code's description in the empty `text_value`, where it cannot be mistaken for a missing result."""
    table = tables.read_table(path, ["code"], ["description"], what="codes")
    keys = [name for name in modifiers if name in table]
    codes = pl.DataFrame([tables.text(table, name) for name in ("code", "description", *keys)])
    codes = codes.drop_nulls(["code", "description"]).unique(["code", *keys], keep="first", maintain_order=True)
    # Descriptions that differ by modifier serve only the rows with that modifier.
    general = codes.filter(pl.col("description").n_unique().over("code") == 1).unique("code")
    description = pl.col("code").replace_strict(general["code"], general["description"], default=None)
    if keys:
        key = pl.concat_str("code", _joined(keys, "//"), separator="//", ignore_nulls=True)
        by_key = dict(codes.select(key, "description").rows())
        description = key.replace_strict(by_key, default=description, return_dtype=pl.String)
    number = pl.col("numeric_value")
    text = pl.col("text_value")
    with_results = events.filter(number.is_not_null() | text.is_not_null())["code"].unique()
    wanted = number.is_not_null() | ~pl.col("code").is_in(with_results.implode())
    return events.with_columns(text.fill_null(pl.when(wanted).then(description)))


def _read_splits(path: Path) -> pl.DataFrame:
    table = tables.read_table(path, ["subject_id", "split"], what="splits")
    return pl.DataFrame([tables.identifiers(table, "subject_id"), tables.text(table, "split")])


def _splits_by_folder(shards: list[Path], parts: list[pl.DataFrame]) -> pl.DataFrame | None:
    """Without a file of splits, the folders of the shards give them, if one is `held_out` or `test`."""
    names = [shard.parent.name for shard in shards]
    if {"held_out", "test"}.isdisjoint(names) or len(set(names)) < 2:
        return None
    subjects = (part.select("subject_id").unique() for part in parts)
    return pl.concat(ids.with_columns(split=pl.lit(name)) for ids, name in zip(subjects, names, strict=True))
