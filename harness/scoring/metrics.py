"""Which scorers a task runs."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..registry import Registry
from ..scorer import VIEWS, Sample, Scorer
from ..study import Scoring


@dataclass(frozen=True, eq=False)
class Metric:
    """One variant of a scorer."""

    name: str
    scorer: type[Scorer]
    variant: dict[str, Any] = field(default_factory=dict)

    @property
    def views(self) -> list[str]:
        return [view for view in VIEWS if view in self.scorer.views]

    def on(self, sample: Sample) -> Scorer:
        return self.scorer(sample, **self.variant)

    def tags(self, view: str) -> dict[str, Any]:
        return {"metric": self.name, **self.variant, "view": view}

    def about(self) -> dict[str, Any]:
        """The record for `metrics` in the results."""
        described = {name: getattr(self.scorer, name) for name in ("meaning", "higher_is_better", "chance")}
        return {"metric": self.name, "label": self.scorer.label or self.name, **described}


def choose_metrics(kind: str, ranking: str, scoring: Scoring, registry: Registry) -> list[Metric]:
    """The ranking metric first, then the others. Those that only give tables, or have settings, always run."""
    always = [
        item.name
        for item in registry.serving("scorer", kind)
        if not (scoring.metrics and item.value.views and item.value.variants(scoring) == [{}])
    ]
    scorers = {name: registry.find("scorer", name, kind) for name in [ranking, *scoring.metrics, *always]}
    if "penalised" not in scorers[ranking].views:
        raise InputError(f"{ranking} cannot rank models: it has no penalised view, so failing could help")
    if len(scorers[ranking].variants(scoring)) != 1:
        raise InputError(f"{ranking} cannot rank models: these settings do not give it exactly one value")
    return [Metric(name, scorer, variant) for name, scorer in scorers.items() for variant in scorer.variants(scoring)]
