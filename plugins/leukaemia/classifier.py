"""The base class of the three published classifiers, with the checks that come before a run."""

import subprocess
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

import harness
from harness import tables

from . import checks
from .checks import Genes, Identifiers
from .native import FORMATS
from .scores import given_answers, tools_in
from .sheets import classes_of, to_answer
from .subtypes import Names


class Classifier(harness.Command):
    """Runs the user's installation, reads its output files, or answers with the scores that came with the data."""

    class Options(harness.Command.Options):
        output: tables.Many[Path] = Field(default=[], exclude=True)
        """The tool's own output files, to be read in place of running it."""
        names: dict[str, str] = {}
        """Further spellings in its output, each with the subtype that it means."""

        @property
        def runs(self) -> bool:
            raise NotImplementedError

    kinds: ClassVar[Any] = ("class",)
    deterministic = True
    uses_seed = False

    tool: ClassVar[str]
    identifiers: ClassVar[tuple[Identifiers, ...]]
    how_to_run: ClassVar[str]
    _unstarted: harness.Failure | None = None
    """Why the tool did not start. That is a fault of the settings, so `check` stops the run for it."""

    @classmethod
    def measured(cls, options: Any) -> bool:
        return bool(options.runs)

    @classmethod
    def attachment(cls, options: Any) -> pl.DataFrame | None:
        if options.output and options.runs:
            raise harness.InputError(f"model {cls.tool}: give either its output or its installation, not both")
        return FORMATS[cls.tool].read(options.output, Names(options.names)) if options.output else None

    async def start(self) -> None:
        if self.options.runs:
            try:
                await super().start()
            except harness.Failure as failure:
                self._unstarted = failure

    def check(self, cases: harness.Cases) -> None:
        title = FORMATS[self.tool].title
        if self.options.runs:
            genes = Genes.of(cases)
            checks.check_identifiers(title, genes, self.identifiers)
            if self._unstarted:
                raise harness.InputError(f"{title} did not start: {self._unstarted}")
            wanted = self._wanted_genes(genes)
            genes = genes.among(wanted)
            checks.check_genes(title, genes, wanted, getattr(self.options, "max_missing", None))
            self.check_scale(title, genes)
            self._check_classes(Names().classes)
        elif self.options.output:
            self._check_classes(classes_of(list(next(iter(self._rows.values()), {}))))
        elif self.tool not in tools_in(cases):
            raise harness.InputError(
                f"the data hold no scores named as {title}'s. Give its output, as in "
                f"{{use: {self.tool}, output: FILE}}; or run it with {{use: {self.tool}, {self.how_to_run}}}; "
                "or, with data=allcop, name it in data.tools. Any other score table takes model=scores"
            )

    def check_scale(self, title: str, genes: Genes) -> None:
        checks.check_counts(title, genes)

    def _check_classes(self, subtypes: Sequence[str]) -> None:
        if set(subtypes).isdisjoint(self.task.classes):
            raise harness.InputError("none of the task's classes is a subtype that it knows")

    async def predict_many(self, cases: harness.Cases) -> list[Any]:
        if self.options.runs:
            return await super().predict_many(cases)
        if self.options.output:
            return [to_answer(self._rows.get(case.id, {}), self.task.classes) for case in cases]
        return given_answers(cases, self.task.classes, self.tool)

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        assert self.attached is not None
        return {row["case_id"]: row for row in self.attached.iter_rows(named=True)}

    def _wanted_genes(self, genes: Genes) -> list[str]:
        """The driver lists the genes of its model when it starts."""
        return list(super().learnt()["genes"][genes.identifiers])

    def learnt(self) -> dict[str, Any]:
        return {key: value for key, value in super().learnt().items() if key != "genes"} if self.options.runs else {}

    def send(self, cases: harness.Cases, folder: Path) -> dict[str, str]:
        """`matrix.csv` has a row per gene and a column per case."""
        genes = Genes.of(cases)
        used = self.select(genes)
        matrix = pl.DataFrame(used.values.T, [case.id for case in cases], orient="row")
        matrix.insert_column(0, used.names.alias("gene")).write_csv(folder / "matrix.csv")
        return {"identifiers": genes.identifiers}

    def select(self, genes: Genes) -> Genes:
        """The genes that the tool is sent."""
        return genes.among(self._wanted_genes(genes))

    def receive(self, answer: Any) -> Any:
        """The driver answers with the case's row of the tool's own output."""
        format = FORMATS[self.tool]
        row = pl.DataFrame([{"id": "case", **answer}])
        try:
            sheet = format.parse(
                tables.Table(f"{format.title}'s output", row, pl.Series([1])), Names(self.options.names)
            )
        except harness.InputError as error:
            raise harness.Failure("invalid", str(error), final=True) from None
        return to_answer(sheet.row(0, named=True), self.task.classes)


def locate(folder: Path, program: str, *arguments: str) -> Path | None:
    """The folder that a program prints when asked where a package is installed."""
    try:
        return _locate(folder, program, *arguments)
    except OSError:
        return None


@cache  # keeps no failure: the package may be installed before this process runs the study again
def _locate(folder: Path, program: str, *arguments: str) -> Path:
    done = subprocess.run([program, *arguments], input="", capture_output=True, text=True, cwd=folder, check=False)
    path = Path(done.stdout.strip().rpartition("\n")[2])
    if not (path.is_absolute() and path.is_dir()):
        raise FileNotFoundError
    return path
