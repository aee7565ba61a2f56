"""Where the audit suspects a field: one quick local model is also fitted without it, to show what it is worth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from harness.plugin.models import resolve_model
from harness.plugin.registry import Registry
from harness.stages.predict.workload import Workload
from harness.store.evidence import IS_MAIN_SPLIT


@dataclass(frozen=True)
class WithoutSuspects(Workload):
    """It is on no leaderboard, so it needs only the test cases of the main splits."""

    @property
    def title(self) -> str:
        return f"{super().title}, without suspect fields"

    @cached_property
    def cases(self) -> pl.DataFrame:
        rows = self.evidence.predicted(self.condition).filter(IS_MAIN_SPLIT, role="test")
        return rows.select("split", "case_id", "digest")


def without_suspects(workloads: list[Workload], registry: Registry) -> Iterator[Workload]:
    """For each leaderboard, the first quick model that sees a suspect field, and other evidence too."""
    done = set()
    for workload in workloads:
        model = workload.model
        board = workload.task.name, workload.condition
        suspects = workload.evidence.suspects()
        if board in done or not suspects or not model.predictor.is_quick or model.api.needs_coordinator:
            continue
        seen = set(model.spec.selection.kept(workload.evidence.codes(workload.condition)))
        if seen.intersection(suspects) and seen.difference(suspects):
            done.add(board)
            spec = model.spec.model_copy(update={"exclude": [*model.spec.exclude, *suspects]})
            blinded = resolve_model(spec, workload.task.outcome.kind, registry)
            yield WithoutSuspects(workload.study, workload.task, blinded, workload.evidence, workload.condition)
