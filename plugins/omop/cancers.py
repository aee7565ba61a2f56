"""Which conditions are a cancer's diagnosis, and which drugs are anticancer therapy."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from .vocabulary import Vocabulary, is_id

_PRIMARY = {
    "breast": ("4162253", "SNOMED//372137005", "ICD10*//C50*", "ICDO3//*/3-C50*", "ICD9CM//174*", "ICD9CM//175*"),
    "lung": (
        *("258369", "SNOMED//93880001"),  # primary malignant neoplasm of lung
        *("4115276", "SNOMED//254637007", "4110591", "SNOMED//254632001"),  # non-small cell, and small cell
        *("ICD10*//C34*", "ICDO3//*/3-C34*", *(f"ICD9CM//162.{site}" for site in "234589")),
    ),
}
_AT_SITE = {"breast": ("4112853", "SNOMED//254837009"), "lung": ("443388", "SNOMED//363358000")}
"""Malignant tumour of the breast, and of the lung. Metastases to these organs descend from them too."""
_SECONDARY = ("432851", "SNOMED//128462008")
_NAMED_SECONDARY = r"(?i)^secondary|^metasta.* to "

DRUG_CLASSES = ("ATC//L01*", "ATC//L02*", "21601387", "21603812")
"""Antineoplastic agents and endocrine therapy, by code and by concept id."""
_NOT_ANTICANCER = (
    r"(?i)celecoxib|tretinoin|aminolevulin|anagrelide|progesterone|megestrol|estradiol|hyaluronidase"
    r"|dexamethasone|prednis|leucovorin|folinate|mesna"
)
"""These classes hold them, alone or in combinations, but they are mostly given for something else."""
_NOT_SYSTEMIC = r"(?i)topical|ophthalmic|intravitreal|vaginal|\b(cream|ointment)\b"


def cancer_names(chosen: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys([*_AT_SITE, *chosen]))


def is_cancer(name: str, kinds: pl.DataFrame, chosen: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> pl.Series:
    """For kinds with a `concept`, a `source_concept` and a `name`: whether each is this cancer."""
    if name in chosen:
        return _is_among(kinds, chosen[name], vocabulary) | _words_found(kinds, chosen[name]).list.len().cast(bool)
    is_secondary = _is_among(kinds, _SECONDARY, vocabulary) | kinds["name"].str.contains(_NAMED_SECONDARY)
    at_site = _is_among(kinds, _AT_SITE[name], vocabulary) & ~is_secondary.fill_null(False)
    return at_site | _is_among(kinds, _PRIMARY[name], vocabulary)


def anticancer_agents(kinds: pl.DataFrame, chosen: Sequence[str], vocabulary: Vocabulary) -> pl.DataFrame:
    """`kind` and `agent`. An agent is an ingredient, so that another dose or brand is not another drug."""
    terms = chosen or DRUG_CLASSES
    kinds = kinds.with_row_index("kind")
    by_word = kinds.select("kind", agent=_words_found(kinds, terms)).explode("agent").drop_nulls()
    in_class = kinds.filter(_is_among(kinds, terms, vocabulary))

    ingredients = vocabulary.concepts.filter(pl.col("class") == "Ingredient").select(ancestor="id", agent="name")
    ingredients = vocabulary.links.join(ingredients, on="ancestor").drop("ancestor")
    without_dose = pl.col("name").str.replace(r"^[\d.]+ \S+ ", "").str.replace(r" \d.*", "")
    agent = pl.coalesce("agent", without_dose, pl.format("concept {}", "concept")).str.to_lowercase()
    by_class = in_class.join(ingredients, on="concept", how="left").with_columns(agent=agent)
    if not chosen:
        is_local = pl.col("name").str.contains(_NOT_SYSTEMIC).fill_null(False)
        by_class = by_class.filter(~is_local & ~pl.col("agent").str.contains(_NOT_ANTICANCER))
    by_class = by_class.select("kind", "agent").join(by_word, on="kind", how="anti")
    return pl.concat([by_word, by_class]).unique().sort("kind", "agent")


def _is_among(kinds: pl.DataFrame, terms: Sequence[str], vocabulary: Vocabulary) -> pl.Series:
    ancestors = vocabulary.named_by(terms)
    return vocabulary.is_under(kinds["concept"], ancestors) | vocabulary.is_under(kinds["source_concept"], ancestors)


def _words_found(kinds: pl.DataFrame, terms: Sequence[str]) -> pl.Series:
    """For each kind, those terms in its name that are neither ids nor codes, in lower case."""
    words = [term.lower() for term in terms if "//" not in term and not is_id(term)]
    patterns = [re.sub(r"\\\*", r"\\w*", pl.escape_regex(word)) for word in sorted(words, key=len, reverse=True)]
    anywhere = rf"\b(?:{'|'.join(patterns)})\b" if words else r"\b\B"
    return kinds["name"].fill_null("").str.to_lowercase().str.extract_all(anywhere)
