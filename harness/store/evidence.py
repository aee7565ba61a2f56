"""`evidence/`: what predictors may see, and the development labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from harness.config.task import Task
from harness.files import read_parquet
from harness.outcomes.labels import label_type_of
from harness.plugin.case import Case, Cases, Image

SPLIT_TAGS = ("repeat", "fold", "share", "permutation")
IS_MAIN_SPLIT = (pl.col("share") == 1) & (pl.col("permutation") == 0)
"""The splits that give the leaderboard."""
IMAGES = "images"
"""The folder, beside the tasks' own, in which each image is stored once under the hash of its bytes."""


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

    def write_attached(self, name: str, table: pl.DataFrame) -> None:
        table.write_parquet(self.attached(name), mkdir=True)

    def write_cases(self, condition: str, index: pl.DataFrame, events: pl.DataFrame) -> None:
        """`index` has `case_id`, `digest` and the number of `rows` that each case takes from `events`."""
        index.write_parquet(self.path / f"{condition}.cases.parquet")
        # As plain text: an enumeration of codes would also name those that the gate held back.
        events.lazy().cast({"code": pl.String}).sink_parquet(
            self.path / f"{condition}.events.parquet", compression="lz4"
        )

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

    def cases(self, condition: str) -> Cases:
        images: dict[str, list[Image]] = defaultdict(list)
        if (self.path / f"{condition}.images.parquet").exists():
            folder = self.path.absolute().parent / IMAGES
            for id, name, *rest in self._read(f"{condition}.images").iter_rows():
                images[id].append(Image(folder / name, *rest))
        return Cases.over(self._read(f"{condition}.events").rechunk(), self.index(condition).iter_rows(), images)

    def events(self, condition: str) -> pl.DataFrame:
        """Every case's rows, with the `case` by its position."""
        lengths = self.index(condition)["rows"].to_numpy()
        return self._read(f"{condition}.events").with_columns(case=np.repeat(np.arange(len(lengths)), lengths))

    def cases_by_id(self, condition: str) -> dict[str, Case]:
        return {case.id: case for case in self.cases(condition)}

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._read("classes")["class"]) if (self.path / "classes.parquet").exists() else ()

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

    def attached(self, name: str) -> Path:
        return self.path / "attached" / f"{name}.parquet"

    @cached_property
    def _split_rows(self) -> pl.DataFrame:
        return self._read("splits").with_columns(split=pl.struct(SPLIT_TAGS).rle_id().cast(pl.Int64))

    def _read(self, name: str) -> pl.DataFrame:
        return read_parquet(self.path / f"{name}.parquet")
