"""The names and the hierarchy of the concepts that an export uses.

A whole vocabulary has millions of concepts, so only the used ones and their ancestors are kept.
"""

import re
from collections.abc import Sequence

import polars as pl

from harness import tables

from .cells import concept_ids
from .files import Export

_TO_BROADER = (
    *("Is a", "RxNorm is a", "Consists of", "RxNorm has ing", "Tradename of", "Quantified form of"),
    *("Marketed form of", "Box of", "RxNorm - ATC", "RxNorm - ATC pr lat"),
)
"""The relationships that lead from a concept to a broader one, and from a drug to its ingredients and their classes."""
_LINKS = pl.Schema({"concept": pl.Int64, "ancestor": pl.Int64})
_DETAILS = {
    "name": "concept_name",
    "domain": "domain_id",
    "vocabulary": "vocabulary_id",
    "class": "concept_class_id",
    "code": "concept_code",
}


class Vocabulary:
    def __init__(self, export: Export, used: Sequence[pl.Series], classified: Sequence[pl.Series]) -> None:
        """`classified` are those of the `used` concepts whose ancestors matter."""
        starts = _distinct(classified)
        links = _listed_ancestors(export, starts)
        self.hierarchy = "concept_ancestor"
        """The table that gave the ancestors, if any did."""
        if links is None:
            links = _climbed_ancestors(export, starts)
            self.hierarchy = "concept_relationship" if links.height else ""
        selves = pl.DataFrame({"concept": starts, "ancestor": starts})
        self.links = pl.concat([selves, links]).unique()
        """Each `concept` with each `ancestor`, itself included."""
        self.concepts = _concepts(export, _distinct([*used, self.links["ancestor"]]))

    def detail(self, ids: pl.Series, column: str) -> pl.Series:
        """For each id, one of the keys of `_DETAILS`, or null if the vocabulary lacks the concept."""
        details = self.concepts.select("id", column)
        return ids.to_frame("id").join(details, on="id", how="left", maintain_order="left")[column]

    def names(self, ids: pl.Series) -> pl.Series:
        return self.detail(ids, "name")

    def named_by(self, terms: Sequence[str]) -> list[int]:
        """The concepts that the terms give by id, or as `VOCABULARY//CODE`."""
        fits = tables.wildcard([term for term in terms if "//" in term]).fullmatch
        coded = self.concepts.select("id", pl.format("{}//{}", "vocabulary", "code")).drop_nulls()
        return [*(int(term) for term in terms if is_id(term)), *(id for id, code in coded.iter_rows() if fits(code))]

    def is_under(self, ids: pl.Series, ancestors: Sequence[int]) -> pl.Series:
        """Whether each concept is one of the ancestors, or descends from one."""
        below = self.links.filter(pl.col("ancestor").is_in(ancestors))["concept"]
        return ids.is_in([*below, *ancestors]).fill_null(False)


def is_id(term: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,15}", term))


def _distinct(ids: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(ids).drop_nulls().unique()


def _concepts(export: Export, wanted: pl.Series) -> pl.DataFrame:
    frames = [pl.DataFrame(schema={"id": pl.Int64, **dict.fromkeys(_DETAILS, pl.String)})]
    name, *others = _DETAILS.values()
    for part in export.parts("concept", ["concept_id", name], others):
        ids = concept_ids(part, "concept_id").alias("id")
        details = (tables.text(part, column).alias(key) for key, column in _DETAILS.items())
        frames.append(pl.DataFrame([ids, *details]).filter(ids.is_in(wanted.implode())))
    concepts = pl.concat(frames).unique("id", keep="first", maintain_order=True)
    return concepts.with_columns(pl.col("name").str.normalize("NFC"))


def _listed_ancestors(export: Export, starts: pl.Series) -> pl.DataFrame | None:
    """None if the export has no such table, or an empty one."""
    columns = {"concept": "descendant_concept_id", "ancestor": "ancestor_concept_id"}
    frames = []
    for part in export.parts("concept_ancestor", list(columns.values())):
        links = pl.DataFrame({key: concept_ids(part, column) for key, column in columns.items()})
        frames.append(links.filter(pl.col("concept").is_in(starts.implode())).drop_nulls())
    return pl.concat(frames) if frames else None


def _climbed_ancestors(export: Export, starts: pl.Series) -> pl.DataFrame:
    frames = [pl.DataFrame(schema=_LINKS)]
    columns = ["concept_id_1", "concept_id_2", "relationship_id"]
    for part in export.parts("concept_relationship", columns, ["invalid_reason"]):
        is_valid = tables.stated_text(part, "invalid_reason").is_null()
        upward = part.filter(tables.text(part, "relationship_id").is_in(_TO_BROADER) & is_valid)
        frames.append(pl.DataFrame([concept_ids(upward, column) for column in columns[:2]], _LINKS).drop_nulls())
    parents = pl.concat(frames).unique()

    found = parents.filter(pl.col("concept").is_in(starts.implode()))
    newest = found
    while newest.height:
        above = newest.join(parents, left_on="ancestor", right_on="concept").select(
            "concept", ancestor="ancestor_right"
        )
        newest = above.unique().join(found, on=_LINKS.names(), how="anti")
        found = pl.concat([found, newest])
    return found
