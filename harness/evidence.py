"""`evidence/`: what predictors may see, and the development labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import polars as pl

from .case import Cases
from .image import Image
from .survival import default_horizon

SPLIT_TAGS = ("repeat", "fold", "share", "permutation")
IMAGES = "images"
"""The folder, beside the tasks' own, in which each image is stored once under the hash of its bytes."""


@dataclass(frozen=True)
class Split:
    """One way to divide a task's cases. Holdout is one split; cross-validation is several."""

    tags: dict[str, int | float | None]
    development: pl.DataFrame
    """`case_id` and the labels."""
    predicted: pl.Series
    """The ids of the calibration and test cases."""

    def horizon_days(self, of_task: float | None) -> float | None:
        """The horizon that predictors and the fallback work to. It owes nothing to a test label."""
        if of_task or self.development.is_empty():
            return of_task
        return default_horizon(self.development["days"])


@dataclass(frozen=True)
class TaskEvidence:
    """One task's folder. Every file lists its cases in the same seeded order."""

    path: Path

    def write_splits(self, splits: pl.DataFrame) -> None:
        """`splits` has the tags, `case_id`, `role`, and labels that are null outside development."""
        self.path.mkdir(parents=True, exist_ok=True)
        splits.write_parquet(self.path / "splits.parquet")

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

    def splits(self, condition: str | None = None) -> list[Split]:
        """The splits, over all the task's cases or only those that `condition` takes."""
        splits = []
        for tags, rows in self._read("splits").group_by(SPLIT_TAGS, maintain_order=True):
            if condition:
                rows = rows.join(self.index(condition), on="case_id", how="semi", maintain_order="left")
            development = rows.filter(role="development").drop(*SPLIT_TAGS, "role")
            predicted = rows.filter(pl.col("role") != "development")["case_id"]
            splits.append(Split(dict(zip(SPLIT_TAGS, tags, strict=True)), development, predicted))
        return splits

    def _read(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.path / f"{name}.parquet", glob=False, hive_partitioning=False)
