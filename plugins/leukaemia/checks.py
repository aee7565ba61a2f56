"""Checks an expression matrix first, because the classifiers accept unsuitable input silently or fail obscurely."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from ..sources.matrix import ENSEMBL
from ..sources.samples import GENE

Identifiers = Literal["gene symbols", "Ensembl ids", "Entrez ids"]
MAX_LOG = 25
"""log2 of counts per million cannot pass 20."""


@dataclass(frozen=True)
class Genes:
    """The expression of some cases."""

    names: pl.Series
    """Ensembl ids are without their version."""
    values: NDArray[np.float64]

    @classmethod
    def of(cls, cases: harness.Cases) -> "Genes":
        codes, values = cases.numbers()
        names = pl.Series(codes, dtype=pl.String)
        genes = names.str.starts_with(GENE)
        names = names.filter(genes).str.strip_prefix(GENE).str.replace(rf"^({ENSEMBL})\.\d+$", "$1")
        return cls(names, values[:, genes.to_numpy()])

    @property
    def identifiers(self) -> Identifiers:
        if 2 * self.names.str.contains(f"^{ENSEMBL}").sum() > len(self.names):
            return "Ensembl ids"
        return "Entrez ids" if 2 * self.names.str.contains(r"^\d+$").sum() > len(self.names) else "gene symbols"

    @property
    def complete(self) -> pl.Series:
        """Whether each gene has a value for every case."""
        return pl.Series(np.isnan(self.values).sum(axis=0) == 0)

    def among(self, wanted: Sequence[str]) -> "Genes":
        return self.where(self.names.is_in(wanted))

    def where(self, kept: pl.Series) -> "Genes":
        return Genes(self.names.filter(kept), self.values[:, kept.to_numpy()])


def check_identifiers(tool: str, genes: Genes, accepted: Sequence[Identifiers]) -> None:
    if genes.names.is_empty():
        raise harness.InputError(f"running {tool} needs an expression matrix as the data, as in data=counts.csv")
    if genes.identifiers not in accepted:
        raise harness.InputError(
            f"{tool} needs {' or '.join(accepted)}, but the matrix names its genes like {genes.names[0][:40]!r}. "
            "Convert the names; or, if those are samples, give data.samples=rows or data.samples=columns"
        )


def check_genes(tool: str, genes: Genes, wanted: Sequence[str], max_missing: float | None) -> None:
    """`genes` holds those of the `wanted` that the matrix has. With `None`, no option allows any to be missing."""
    missing = sorted(set(wanted) - set(genes.names))
    if len(missing) > (max_missing or 0) * len(set(wanted)):
        limit = "it needs them all" if max_missing is None else f"the option max_missing allows {max_missing:.0%}"
        turned = "" if len(genes.names) else ". If samples were read as genes, give data.samples=rows or columns"
        raise harness.InputError(
            f"the matrix lacks {len(missing):,} of the {len(set(wanted)):,} genes that {tool} uses, such as "
            f"{', '.join(missing[:3])}; {limit}. Give it unfiltered, with the annotation that {tool} expects{turned}"
        )
    twice = genes.names.filter(genes.names.is_duplicated())
    if twice.len():
        raise harness.InputError(f"the matrix has several versions of the gene {twice[0]}; {tool} needs one")
    gaps = genes.names.filter(~genes.complete)
    if gaps.len():
        raise harness.InputError(f"the matrix has empty cells, as for {gaps[0]}; {tool} takes none")


def check_counts(tool: str, genes: Genes) -> None:
    values = genes.values
    if values.min() < 0 or values.max() <= MAX_LOG:
        found = "values that look like logarithms"
    elif (values != values.round()).any():
        found = "fractions, as TPM, FPKM and normalised counts do (round them only if they are estimated read counts)"
    elif not values.any(axis=1).all():
        found = "a sample without any reads"
    else:
        return
    raise harness.InputError(f"{tool} needs raw read counts, but the matrix has {found}")


def check_logarithms(tool: str, genes: Genes) -> None:
    values = genes.values
    if (values == values.round()).all(axis=1).any():
        found = "raw counts"
    elif values.max() > MAX_LOG:
        found = f"values of up to {values.max():,.0f}, which are not logarithms"
    elif abs(values.mean()) < 0.25:
        found = "values that are centred on zero"
    else:
        return
    raise harness.InputError(
        f"{tool} needs log2 counts per million after gene-length and TMM normalisation, as ALLIUM PrePro makes them, "
        f"but the matrix has {found}"
    )
