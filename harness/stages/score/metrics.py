"""Which scorers a task runs."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.config.study import Scoring
from harness.errors import Inestimable, InputError
from harness.outcomes.labels import label_type_of
from harness.outcomes.sampled_weighting import is_sampled
from harness.outcomes.survival_answers import ABSOLUTE
from harness.plugin.registry import Registry
from harness.plugin.scorer import RANKING_VIEW, VIEWS, Sample, Scorer
from harness.stages.score.task_predictions import TaskPredictions
from harness.store.records.study import MetricRecord


@dataclass(frozen=True, eq=False)
class Metric:
    """One variant of a scorer."""

    name: str
    scorer: type[Scorer]
    answer_types: tuple[str, ...]
    variant: dict[str, Any] = field(default_factory=dict)

    @property
    def views(self) -> list[str]:
        return [view for view in VIEWS if view in self.scorer.views]

    def answer_type_for(self, sample: Sample) -> str | None:
        """The answer type in which the scorer takes this sample, or `None` if the model gives none that it can."""
        wanted = self.answer_types if self.scorer.needs_answers else sample.answers
        return next((name for name in wanted if name in sample.answers), None)

    def prepared(self, sample: Sample) -> Sample:
        """The sample with `predictions` in the scorer's answer type."""
        name = self.answer_type_for(sample)
        if is_sampled(sample.labels) and not self.scorer.takes_sampling_weights:
            raise Inestimable("the patients are a weighted sample, and this scorer does not take their weights")
        if name is None:
            statuses = sample.repetitions["status"]  # none, on a split whose answers another split has
            if len(statuses) and not (statuses == "accepted").any():
                raise Inestimable("every case failed")
            raise Inestimable(f"the model gives no {self.answer_types[0].replace('_', ' ')}")
        if name == sample.answer_type:
            return sample
        return replace(sample, predictions=sample.answers[name], answer_type=name)

    def on(self, sample: Sample) -> Scorer:
        return self.scorer(self.prepared(sample), **self.variant)

    def overrides(self, *methods: str) -> bool:
        """Whether the scorer defines any of these methods."""
        return any(getattr(self.scorer, method) is not getattr(Scorer, method) for method in methods)

    @property
    def has_influence(self) -> bool:
        """A subclass that changes `score` alone does not inherit an influence."""
        nearest = next(base for base in self.scorer.__mro__ if {"score", "influence"} & set(vars(base)))
        return nearest is not Scorer and "influence" in vars(nearest)

    def tags(self, view: str) -> dict[str, Any]:
        return {"metric": self.name, **self.variant, "view": view}

    def record(self) -> MetricRecord:
        scorer = self.scorer
        return {
            "metric": self.name,
            "label": scorer.label or self.name,
            "meaning": scorer.meaning,
            "higher_is_better": scorer.higher_is_better,
            "chance": scorer.chance,
            "calibrates": scorer.calibrates,
            "absolute": set(self.answer_types) <= set(ABSOLUTE),
        }


def choose_metrics(kind: str, ranking: str, scoring: Scoring, registry: Registry) -> list[Metric]:
    """The ranking metric first, then the others. Those that only give tables, or have settings, always run."""
    ranking = scoring.ranking or ranking
    always = [
        item.name
        for item in registry.serving("scorer", kind)
        if not (scoring.metrics and item.value.views and item.value.variants(scoring) == [{}])
    ]
    scorers = {name: registry.find("scorer", name, kind) for name in [ranking, *scoring.metrics, *always]}
    if RANKING_VIEW not in scorers[ranking].views:
        raise InputError(f"{ranking} cannot rank models: it has no penalised view, so failing could help")
    if scorers[ranking].calibrates in ("level", "spread"):
        raise InputError(f"{ranking} cannot rank models: it is best at 1, and neither higher nor lower is better")
    variants = scorers[ranking].variants(scoring)
    if len(variants) != 1:
        advice = "".join(f"; give one {name}" for name in variants[0]) if variants else ""
        raise InputError(f"{ranking} cannot rank models: these settings do not give it exactly one value{advice}")
    default = (label_type_of(kind).answers.default.name,)
    return [
        Metric(name, scorer, scorer.answer_types or default, variant)
        for name, scorer in scorers.items()
        for variant in scorer.variants(scoring)
    ]


def check_sampled_scoring(ranking: Metric, scoring: Scoring) -> None:
    """Refuse what cannot score a weighted sample of the patients."""
    if not ranking.scorer.takes_sampling_weights:
        raise InputError(f"sample.controls: {ranking.name} does not take sampling weights, so it cannot rank a sample")
    if scoring.conventions == 1:
        raise InputError("sample.controls: scoring.conventions=1 has no weights for a sample")


def metrics_of(task: TaskPredictions, registry: Registry) -> list[Metric]:
    """Those that were asked for, and of the others those for which some model gives an answer type."""
    metrics = choose_metrics(task.label_type.name, task.ranking, task.scoring, registry)
    if is_sampled(task.labels):
        check_sampled_scoring(metrics[0], task.scoring)
    asked = {metrics[0].name, *(name.lower() for name in task.scoring.metrics)}
    given = {task.label_type.answers.default.name}
    given |= {name for entry in task.entries for name in entry.rows["value"].struct.fields}
    return [metric for metric in metrics if metric.name in asked or given.intersection(metric.answer_types)]
