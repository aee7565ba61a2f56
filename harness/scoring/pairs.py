"""Which entries are compared: two models on the same evidence, and one model with and without a modality."""

from dataclasses import dataclass
from itertools import combinations, permutations

import polars as pl

from .contest import Contest, Entry


@dataclass(frozen=True)
class Pair:
    model: Entry
    baseline: Entry
    subjects: pl.Series | None = None
    """For two conditions, the subjects whom both take."""

    @property
    def among(self) -> str:
        """A name for `subjects`."""
        return "" if self.subjects is None else f"{self.model.evidence} and {self.baseline.evidence}"


def pairs_of(contest: Contest) -> list[Pair]:
    pairs = [Pair(a, b) for a, b in combinations(contest.entries, 2) if a.evidence == b.evidence]
    entries = {(entry.model, entry.evidence): entry for entry in contest.entries}
    for more, less in permutations(dict.fromkeys(entry.evidence for entry in contest.entries), 2):
        if (more, less) == ("all", "ehr") or set(more.split("+")) > set(less.split("+")):
            subjects = _taken(contest, more).join(_taken(contest, less), on="subject_id")["subject_id"]
            models = [model for model, evidence in entries if evidence == more and (model, less) in entries]
            pairs += [Pair(entries[model, more], entries[model, less], subjects) for model in models if len(subjects)]
    return pairs


def _taken(contest: Contest, condition: str) -> pl.DataFrame:
    """In predictions made elsewhere, a subject whom no model has under a condition lacks that evidence."""
    rows = pl.concat(e.repetitions.select("subject_id", "status") for e in contest.entries if e.evidence == condition)
    return rows.filter(pl.col("status") != "missing").select("subject_id").unique()
