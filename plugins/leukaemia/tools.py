"""ALLIUM, ALLSorts and ALLCatchR.

Each `installation` is the tool's code and model. It is hashed, so that an upgrade never gets stale answers.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, computed_field

from . import checks
from .classifier import Classifier, locate

_HERE = Path(__file__).parent
_FIND_ALLSORTS = "import importlib.util as u; print(*u.find_spec('ALLSorts').submodule_search_locations)"

Program = Annotated[str, AfterValidator(os.path.expanduser)]
"""A name on the PATH, or a path. No shell reads it, so `~` is expanded here."""


class Allium(Classifier):
    """ALLIUM's gene expression classifier of leukaemia subtypes: your installation, or its output files."""

    answers_version = 1

    class Options(Classifier.Options):
        checkout: Path | None = Field(default=None, exclude=True)
        """A copy of its repository, which holds the models."""
        python: Program = Field(default="python", exclude=True)
        """The Python of its environment."""
        version: Literal["v1", "v2", "v3"] = "v3"
        """Which of its published models."""

        @property
        def runs(self) -> bool:
            return self.checkout is not None

        @computed_field
        def installation(self) -> list[Path]:
            parts = ("src", "conf", "data/models", "data/signatures")
            return [self.checkout / part for part in parts] if self.checkout else []

    tool = "allium"
    identifiers = ("Ensembl ids",)
    how_to_run = "checkout: FOLDER, python: PATH"

    def arguments(self) -> Sequence[str | Path]:
        return [self.options.python, "-B", _HERE / "driver.py", "allium"]

    def settings(self) -> Mapping[str, Any]:
        return {"checkout": str(self.options.checkout), "version": self.options.version}

    def check_scale(self, title: str, genes: checks.Genes) -> None:
        checks.check_logarithms(title, genes)


class Allsorts(Classifier):
    """The ALLSorts classifier of leukaemia subtypes: your installation, or its probabilities.csv."""

    answers_version = 1

    class Options(Classifier.Options):
        python: Program | None = Field(default=None, exclude=True)
        """The Python of its environment."""
        max_missing: float = Field(default=0, ge=0, lt=1)
        """The share of its genes that may be absent. They are given counts of 0."""

        @property
        def runs(self) -> bool:
            return self.python is not None

        @computed_field
        def installation(self) -> Path | None:
            return locate(self.folder, self.python, "-c", _FIND_ALLSORTS) if self.python else None

    tool = "allsorts"
    identifiers = ("gene symbols",)
    how_to_run = "python: PATH"
    batch_size = 32
    """It takes over a second a sample, and a batch must fit the timeout."""

    def arguments(self) -> Sequence[str | Path]:
        return [self.options.python, "-B", _HERE / "driver.py", "allsorts"]


class Allcatchr(Classifier):
    """The ALLCatchR classifier of leukaemia subtypes: your installation, or its predictions.tsv."""

    answers_version = 1

    class Options(Classifier.Options):
        rscript: Program | None = Field(default=None, exclude=True)
        """The Rscript that has the package."""
        max_missing: float = Field(default=0.1, ge=0, lt=1)
        """The share of its genes that may be absent. It fills them in, however many they are."""

        @property
        def runs(self) -> bool:
            return self.rscript is not None

        @computed_field
        def installation(self) -> Path | None:
            return locate(self.folder, self.rscript, "-e", "cat(find.package('ALLCatchR'))") if self.rscript else None

    tool = "allcatchr"
    identifiers = ("gene symbols", "Ensembl ids", "Entrez ids")
    how_to_run = "rscript: Rscript"
    batch_size = 64

    def arguments(self) -> Sequence[str | Path]:
        return [self.options.rscript, _HERE / "driver.R"]

    def select(self, genes: checks.Genes) -> checks.Genes:
        """Its models of sex and blast count read other genes than that of subtypes."""
        return genes.where(genes.names.is_first_distinct() & genes.complete)
