"""Saves the days on which an ordinal task's classes end, for the prompts of language models."""

from contextlib import closing

from harness.outcomes.class_boundaries import OPENING
from harness.stages.prepare.cohort import Cohort
from harness.store.evidence import Boundaries, TaskEvidence
from harness.store.folder import JOURNAL, RunFolder
from harness.store.journal import Journal


def write_boundaries(cohort: Cohort, store: TaskEvidence, home: RunFolder) -> None:
    """With the models that the journal in `home` has asked this question only without them."""
    if "cuts_days" not in cohort.flow:
        return
    asked_without: set[str] = set()
    if (home / JOURNAL).exists():
        question = cohort.task.question
        with closing(Journal(home / JOURNAL)) as journal:
            asked_without = journal.ledger.models_sent(question) - journal.ledger.models_sent(f"{question} {OPENING}")
    store.write_boundaries(Boundaries(cohort.flow["cuts_days"], sorted(asked_without)))
