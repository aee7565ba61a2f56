"""Class labels as text: one or more class names, joined by commas."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import InputError
from harness.files import unescape_formulas
from harness.inputs import cells
from harness.inputs.tables import Table

MAX_CLASSES = 200


def indicators(labels: pl.Series, classes: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each subject has each class. A label is the true classes joined by commas, or null if unknown."""
    texts = labels.cast(pl.String).fill_null("")
    distinct = texts.unique()
    rows = np.array([[name in text.split(",") for name in classes] for text in distinct], dtype=bool)
    return rows.reshape(len(distinct), len(classes)).take(texts.cast(pl.Enum(distinct)).to_physical(), axis=0)


def standardise_labels(labels: pl.Series, classes: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """The labels with each name spelt and ordered as in `classes`; and each label's first unknown name, or null."""
    known = {name.casefold(): name for name in classes}
    standard = {}
    unknown_names = {}
    for label in labels.drop_nulls().unique():
        names = names_in(label)
        found = {known.get(name.casefold()) for name in names}
        standard[label] = ",".join(name for name in classes if name in found) or None
        unknown_names[label] = next((name for name in names if name.casefold() not in known), None)
    return (
        labels.replace_strict(standard, default=None, return_dtype=pl.String),
        labels.replace_strict(unknown_names, default=None, return_dtype=pl.String),
    )


def names_in(label: str) -> list[str]:
    return [name for name in map(str.strip, label.split(",")) if name]


def classes_among(labels: Sequence[str], where: str) -> list[str]:
    """The classes that some labels name, each in one spelling, sorted."""
    names = sorted({name for label in labels for name in names_in(label)}, reverse=True)
    classes = sorted({name.casefold(): name for name in names}.values(), key=str.casefold)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{where} has {len(classes):,} classes, but from 2 to {MAX_CLASSES} are needed")
    return classes


def read_class_names(table: Table, column: str, classes: Sequence[str]) -> pl.Series:
    """A column of labels from a user's table. A name that is not among `classes` is refused."""
    labels, unknown_names = standardise_labels(unescape_formulas(cells.text(table, column)), classes)
    table.refuse(unknown_names.is_not_null(), column, f"is none of {', '.join(classes)}", quote=True)
    return labels
