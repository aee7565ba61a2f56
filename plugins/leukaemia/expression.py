"""A laboratory's own samples: an expression matrix, a file of true subtypes, or both."""

from pathlib import Path

import numpy as np
import polars as pl

import harness

from ..sources.matrix import MIN_GENES, Matrix, Orientation, looks_like_matrix, read_matrix
from ..sources.samples import GENE, sample_events
from .labels import UNLABELLED, Labelled, Labels, looks_like_labels
from .subtypes import DIAGNOSIS, LABEL, Names


class Expression(harness.Source):
    """A leukaemia expression matrix in either orientation: data=PATH data.labels=PATH. Or just the labels."""

    class Options(Labelled):
        file: Path | None = None
        """The matrix, if it is not recognised by its path."""
        samples: Orientation | None = None
        """Whether the samples are the rows or the columns. Default: the labels or the gene names tell."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return looks_like_matrix(path) or looks_like_labels(path)

    def load(self) -> harness.Dataset:
        file = self.path or self.options.file
        labels_file = self.options.labels
        if self.path and not labels_file and looks_like_labels(self.path):
            file = None
            labels_file = self.path
        labels = Labels.read(labels_file) if labels_file else None
        if labels and self.path and not file and len(labels.facts) >= MIN_GENES and looks_like_matrix(self.path):
            raise harness.InputError(
                f"{labels.table.name} holds both expression and subtypes; move the column {labels.column} "
                "and any other that is no gene to a file of their own, and give that as data.labels"
            )
        if file:
            matrix = read_matrix(file, self.options.samples, labels.ids.to_list() if labels else ())
        elif labels:
            matrix = Matrix(labels.ids, pl.Series(dtype=pl.String), np.empty((len(labels.ids), 0)))
        else:
            raise harness.InputError("data: give the matrix's path, as in data=counts.csv data.labels=subtypes.csv")
        names = Names(self.options.names)
        subjects, notes = labels.of(matrix.samples, names) if labels else (matrix.samples.to_frame(), [UNLABELLED])
        facts = {LABEL: subjects[LABEL]} if labels else {}
        codes = (GENE + matrix.genes).to_list()
        # Every subtype is a class, so that a classifier can call one that no labelled sample has.
        return harness.Dataset(
            sample_events(matrix.samples, DIAGNOSIS, codes, matrix.values, facts, compact=True),
            notes=tuple(notes),
            subjects=subjects.drop(LABEL, strict=False),
            files=tuple(filter(None, [file, labels_file])),
            classes=names.classes,
            checked=True,
        )
