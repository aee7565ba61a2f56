"""The folder `answers/`: the test labels, and all that links a case to a patient. `predict` never imports this."""

import hmac
import os
import secrets
import shutil
from typing import Any

import polars as pl

from harness.errors import InputError
from harness.files import link_or_copy, read_parquet, unescape_formulas, write_csv, writing_atomically
from harness.store.folder import ANSWERS, RunFolder
from harness.store.permissions import make_private
from harness.store.upgrades import task_tables_of_0_1

_TASKS = "tasks"
_SAMPLE_KEY = "sample_key"


class AnswerKey:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._path = folder / ANSWERS

    def case_ids(self, subject_ids: pl.Series) -> pl.Series:
        """Opaque ids under this folder's salt, which is made once and then kept."""
        self._path.mkdir(exist_ok=True)
        make_private(self._path)
        if not self.has_salt:
            with writing_atomically(self._path / "salt") as draft, draft.open("w") as file:
                file.write(secrets.token_hex(32))
                file.flush()
                os.fsync(file.fileno())  # without the salt, no saved call could be matched to its patient
        salted = hmac.new((self._path / "salt").read_bytes(), digestmod="sha256")
        ids = []
        for subject_id in subject_ids.to_list():
            signature = salted.copy()  # which is several times faster than taking in the salt again
            signature.update(subject_id.encode())
            ids.append(signature.hexdigest()[:20])
        return pl.Series("case_id", ids, pl.String)

    @property
    def has_salt(self) -> bool:
        return (self._path / "salt").exists()

    def take_salt(self, other: "AnswerKey") -> None:
        """Give the same case ids as another folder, if that has any yet."""
        if other.has_salt and not self.has_salt:
            link_or_copy(other._path / "salt", self._path / "salt")

    def sample_key(self) -> str | None:
        """What ordered the draw of `sample.controls`. It is kept, so that every later sample begins alike."""
        path = self._path / _SAMPLE_KEY
        return path.read_text(encoding="utf-8") if path.exists() else None

    def write_sample_key(self, key: str) -> None:
        with writing_atomically(self._path / _SAMPLE_KEY) as draft:
            draft.write_text(key, encoding="utf-8")

    def write(self, labels: pl.DataFrame, subjects: pl.DataFrame, about: dict[str, Any]) -> None:
        write_csv(labels.cast({pl.Boolean: pl.Int8}), self._path / "labels.csv")
        write_csv(subjects, self._path / "subjects.csv")
        self.write_about(about)

    def write_about(self, about: dict[str, Any]) -> None:
        self._folder.write(f"{ANSWERS}/cohorts.json", about)

    def write_task_tables(self, task: str, facts: pl.DataFrame, labels: pl.DataFrame) -> None:
        """Each subject's groups, and the labels for calibration and for permutations."""
        folder = self._path / _TASKS / task
        folder.mkdir(parents=True)
        facts.write_parquet(folder / "facts.parquet")
        labels.write_parquet(folder / "labels.parquet")

    def task_tables(self, task: str, test_labels: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The two tables that `write_task_tables` saved."""
        folder = self._path / _TASKS / task
        if not (folder / "labels.parquet").exists():
            return task_tables_of_0_1(test_labels)
        return read_parquet(folder / "facts.parquet"), read_parquet(folder / "labels.parquet")

    def discard_task_tables(self) -> None:
        if (self._path / _TASKS).exists():
            shutil.rmtree(self._path / _TASKS)

    def renderings(self) -> dict[str, Any]:
        """What each set of source files was rendered into, by a hash of their paths and times."""
        name = f"{ANSWERS}/renderings.json"
        return dict(self._folder.read(name)["renderings"]) if (self._folder / name).exists() else {}

    def write_renderings(self, renderings: dict[str, Any]) -> None:
        self._folder.write(f"{ANSWERS}/renderings.json", {"renderings": renderings})

    def about(self) -> dict[str, Any]:
        """The cohorts' flow, the sources' paths, and the digest of the evidence that they belong to."""
        if not self._path.is_dir():
            raise InputError(f"{self._path} does not exist; scoring needs the test labels that prepare wrote")
        return self._folder.read(f"{ANSWERS}/cohorts.json")

    def subjects(self) -> pl.DataFrame:
        columns = ["task", "subject_id", "case_id"]
        subjects = pl.read_csv(self._path / "subjects.csv", columns=columns, infer_schema=False, glob=False)
        return subjects.with_columns(unescape_formulas(subjects["subject_id"]))

    @property
    def labels_path(self) -> str:
        return str(self._path / "labels.csv")
