"""`evidence/`: what predictors may see, and the development labels."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from harness.config.code_selection import EVERYTHING, IMAGE, CodeSelection
from harness.config.task import Task
from harness.files import read_parquet
from harness.inputs.events import MODALITIES
from harness.inputs.frames import ColumnType
from harness.outcomes.labels import label_type_of
from harness.plugin.case import Case, Cases, Image
from harness.plugin.table_layout import TableLayout

SPLIT_TAGS = ("repeat", "fold", "share", "permutation")
IS_MAIN_SPLIT = (pl.col("share") == 1) & (pl.col("permutation") == 0)
"""The splits that give the leaderboard."""
NUDGED = "nudged"
"""The role of a test case's copy in the check for memorisation."""
IMAGES = "images"
"""The folder, beside the tasks' own, in which each image is stored once under the hash of its bytes."""
ROWS_PER_GROUP = 2**23
"""Rows that are stored in one group are read into one piece of memory, and need not be copied again."""


def nudged_ids(case_ids: pl.Series) -> pl.Series:
    """The ids of these cases' nudged copies. They look like any other."""
    ids = [hashlib.sha256(f"{NUDGED}:{id}".encode()).hexdigest()[:20] for id in case_ids.to_list()]
    return pl.Series("case_id", ids, pl.String)


@dataclass(frozen=True)
class Split:
    """One division of a task's cases, with the labels that a model may learn from. Each fold is a split."""

    tags: dict[str, int | float | None]
    development: pl.DataFrame
    """`case_id` and the labels."""

    @property
    def is_main(self) -> bool:
        return self.tags["share"] == 1 and not self.tags["permutation"]

    def horizon_days(self, task: Task) -> float | None:
        """The horizon that predictors and the fallback work to. It is computed without the test labels."""
        return label_type_of(task.outcome.kind).horizon_days(self.development, task.horizon_days)


class Boundaries(NamedTuple):
    """Of classes that are cut from survival times."""

    cuts_days: list[float]
    asked_without: list[str]
    """The language models, as the ledger names them, whose paid calls did not state them."""


@dataclass(frozen=True)
class TaskEvidence:
    """One task's folder. Every file lists its cases in the same seeded order."""

    path: Path

    def write_splits(self, splits: pl.DataFrame, classes: Sequence[str]) -> None:
        """`splits` has the tags, `case_id`, `role`, and labels that are null outside development."""
        self.path.mkdir(parents=True, exist_ok=True)
        splits.write_parquet(self.path / "splits.parquet")
        if classes:
            pl.DataFrame({"class": classes}).write_parquet(self.path / "classes.parquet")

    def write_suspects(self, codes: Sequence[str]) -> None:
        pl.DataFrame({"code": codes}).write_parquet(self.path / "suspects.parquet")

    def suspects(self) -> list[str]:
        """The codes that the audit suspects, from the development labels."""
        return self._read("suspects")["code"].to_list() if (self.path / "suspects.parquet").exists() else []

    def write_boundaries(self, boundaries: Boundaries) -> None:
        (self.path / "boundaries.json").write_text(json.dumps(boundaries._asdict()), encoding="utf-8")

    def write_attached(self, name: str, table: pl.DataFrame) -> None:
        table.write_parquet(self.attached(name), mkdir=True)

    def write_cases(self, condition: str, index: pl.DataFrame, events: pl.DataFrame) -> None:
        """`index` has `case_id`, `digest` and the number of `rows` that each case takes from `events`."""
        index.write_parquet(self.path / f"{condition}.cases.parquet")
        # As plain text: an enumeration of codes would also name those that the gate held back.
        events.lazy().cast({"code": pl.String}).sink_parquet(
            self.path / f"{condition}.events.parquet", compression="lz4", row_group_size=ROWS_PER_GROUP
        )

    def write_code_counts(self, condition: str, counts: pl.DataFrame) -> None:
        """`counts` has each `code`, and the number of `patients` who have it."""
        counts.cast({"code": pl.String}).sort("code").write_parquet(self.path / f"{condition}.codes.parquet")

    def patients_by_code(self, condition: str) -> dict[str, int] | None:
        """With the codes that stand for its images. `None` if a release before 0.3 prepared the folder."""
        if not (self.path / f"{condition}.codes.parquet").exists():
            return None
        return dict(self._read(f"{condition}.codes").iter_rows()) | self._patients_by_image_code(condition)

    def _patients_by_image_code(self, condition: str) -> Counter[str]:
        if not (self.path / f"{condition}.images.parquet").exists():
            return Counter()
        shown = self._read(f"{condition}.images").select("case_id", "modality").unique(maintain_order=True)
        return Counter(IMAGE + modality for modality in shown["modality"])

    def write_images(self, condition: str, images: Mapping[str, Sequence[Image]]) -> None:
        """`images` gives them by case id. Their files are already in the `IMAGES` folder."""
        names = [field.name for field in fields(Image)]
        rows = [
            (id, image.file.name, *(getattr(image, name) for name in names[1:]))
            for id, shown in images.items()
            for image in shown
        ]
        table = pl.DataFrame(rows, ["case_id", *names], schema_overrides={"day": pl.Int32}, orient="row")
        table.write_parquet(self.path / f"{condition}.images.parquet")

    def index(self, condition: str) -> pl.DataFrame:
        return self._read(f"{condition}.cases")

    def write_layout(self, layout: TableLayout) -> None:
        columns = {name: vars(column) for name, column in layout.columns.items()}
        document = {"columns": columns, "development_order": layout.development_order}
        self.layout_path.write_text(json.dumps(document), encoding="utf-8")

    @property
    def layout_path(self) -> Path:
        """Only a table with one row per patient has this file."""
        return self.path / "layout.json"

    def layout(self, selection: CodeSelection = EVERYTHING) -> TableLayout | None:
        if not self.layout_path.exists():
            return None
        document = json.loads(self.layout_path.read_bytes())
        columns = {}
        for name in selection.kept(document["columns"]):
            column = document["columns"][name]
            columns[name] = ColumnType(column["dtype"], tuple(column["categories"]), column["ordered"])
        return TableLayout(columns, document["development_order"])

    def codes(self, condition: str) -> set[str]:
        """With the codes that stand for its images."""
        codes = self._read(f"{condition}.events")["code"].unique()
        return {*codes, *self._patients_by_image_code(condition)}

    def cases(self, condition: str, selection: CodeSelection = EVERYTHING) -> Cases:
        """A case keeps the digest of its whole evidence, by which the journal knows it."""
        index = self.index(condition)
        images = self._images(condition)
        if not selection:
            return Cases.over(self._read(f"{condition}.events").rechunk(), index.iter_rows(), images)
        rows = self._events_with_copies(condition, selection)
        index = index.with_columns(rows=np.bincount(rows["case"].to_numpy(), minlength=index.height))
        kept = selection.kept(IMAGE + modality for modality in MODALITIES)
        images = {id: [image for image in shown if IMAGE + image.modality in kept] for id, shown in images.items()}
        return Cases.over(rows.drop("case").rechunk(), index.iter_rows(), images)

    def _images(self, condition: str) -> dict[str, list[Image]]:
        images: dict[str, list[Image]] = defaultdict(list)
        if (self.path / f"{condition}.images.parquet").exists():
            folder = self.path.absolute().parent / IMAGES
            for id, name, *rest in self._read(f"{condition}.images").iter_rows():
                images[id].append(Image(folder / name, *rest))
        return images

    def events(self, condition: str, selection: CodeSelection = EVERYTHING) -> pl.DataFrame:
        """Every patient's rows, with the `case` by its position. Nudged copies, which come last, are left out."""
        patients = self.index(condition).join(self.copies(), on="case_id", how="anti").height
        return self._events_with_copies(condition, selection).filter(pl.col("case") < patients)

    def _events_with_copies(self, condition: str, selection: CodeSelection) -> pl.DataFrame:
        lengths = self.index(condition)["rows"].to_numpy()
        rows = self._read(f"{condition}.events").with_columns(case=np.repeat(np.arange(len(lengths)), lengths))
        return rows.filter(pl.col("code").is_in(selection.kept(rows["code"].unique()))) if selection else rows

    def cases_by_id(self, condition: str, selection: CodeSelection = EVERYTHING) -> dict[str, Case]:
        return {case.id: case for case in self.cases(condition, selection)}

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._read("classes")["class"]) if (self.path / "classes.parquet").exists() else ()

    @cached_property
    def boundaries(self) -> Boundaries | None:
        path = self.path / "boundaries.json"
        return Boundaries(**json.loads(path.read_bytes())) if path.exists() else None

    def splits(self, condition: str | None = None) -> list[Split]:
        """The splits, over all the task's cases or only those that `condition` takes."""
        rows = self._split_rows.filter(role="development")
        if condition:
            rows = rows.join(self.index(condition), on="case_id", how="semi", maintain_order="left")
        rows = rows.drop(*SPLIT_TAGS, "role")
        parts = rows.partition_by("split", as_dict=True, include_key=False)
        none = rows.drop("split").clear()
        tags = self._split_rows.unique("split", keep="first", maintain_order=True).select(SPLIT_TAGS).to_dicts()
        return [Split(tag, parts.get((number,), none)) for number, tag in enumerate(tags)]

    def predicted(self, condition: str, *, fitted: bool = True) -> pl.DataFrame:
        """The cases to predict: the `split` by its position, its tags, `case_id`, `role` and `digest`.

        Where a split calibrates, a model that is not `fitted` does so on the development cases too.
        """
        held = pl.col("role") != "development"
        rows = self._split_rows.filter(held if fitted else held | (pl.col("role") == "calibration").any().over("split"))
        rows = rows.select("split", *SPLIT_TAGS, "case_id", pl.col("role").replace("development", "calibration"))
        return rows.join(self.index(condition).drop("rows"), on="case_id", maintain_order="left")

    def tested(self) -> pl.DataFrame:
        """The `case_id` of each test case."""
        return self._split_rows.filter(IS_MAIN_SPLIT, role="test").select("case_id").unique()

    def copies(self) -> pl.DataFrame:
        """The `case_id` of each nudged copy."""
        return self._split_rows.filter(role=NUDGED).select("case_id")

    def attached(self, name: str) -> Path:
        return self.path / "attached" / f"{name}.parquet"

    @cached_property
    def _split_rows(self) -> pl.DataFrame:
        return self._read("splits").with_columns(split=pl.struct(SPLIT_TAGS).rle_id().cast(pl.Int64))

    def _read(self, name: str) -> pl.DataFrame:
        return read_parquet(self.path / f"{name}.parquet")
