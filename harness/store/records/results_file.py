"""The lists of `results.json`, and the records that belong to the whole file."""

from typing import Annotated, Any, NotRequired, TypedDict, get_args, get_origin, get_type_hints

from harness.store.records.decisions import Alarm, CalibrationFinding, Caution, Detectable, Rank, SetCaution, Verdict
from harness.store.records.fields import Essential, Mark, Released, Rewordable
from harness.store.records.scores import (
    AddedValue,
    CensoringScore,
    CensoringTest,
    Comparison,
    FrontierChances,
    Memorisation,
    MixedScale,
    PermutationTest,
    RepetitionScore,
    Score,
    SecondScore,
    TiedPairs,
)
from harness.store.records.study import (
    Characteristic,
    Coefficient,
    CohortFlow,
    Execution,
    FailureCount,
    MetricRecord,
    ModelSettings,
    TaskRecord,
)

SetThreshold = TypedDict(
    "SetThreshold",
    {
        "task": str,
        "model": str,
        "evidence": str,
        "rule": str,
        "alpha": float,
        "fold": int | None,
        "class": str,
        "threshold": float,
        "always_included": bool,
        "subjects": int,
        "calibration": int,
        "failed": int,
        "simulated": bool,
    },
)


class Assurance(TypedDict):
    topic: Essential[str]
    statement: Rewordable[str]
    enforced: Essential[bool]


class Spend(TypedDict):
    """Of the whole run folder. A call of unknown cost counts at its reservation."""

    api_cost_usd: float
    calls: int
    unknown_cost_calls: int
    unknown_cost_limit_usd: float


class ResultsFile(TypedDict):
    """Scorers add lists of their own. A release makes the decisions again, from what it shows."""

    format: int
    cohorts: Essential[list[CohortFlow]]
    tasks: Essential[list[TaskRecord]]
    metrics: Essential[list[MetricRecord]]
    scores: Essential[list[Score]]
    comparisons: Essential[list[Comparison]]
    execution: Essential[list[Execution]]
    failures: Essential[list[FailureCount]]
    summaries: Essential[list[TaskRecord]]
    frontier: Released[list[FrontierChances]]
    repetitions: Essential[list[RepetitionScore]]
    permutations: Essential[list[PermutationTest]]
    added_value: Released[list[AddedValue]]
    tied_pairs: NotRequired[Released[list[TiedPairs]]]
    censoring_tests: NotRequired[Released[list[CensoringTest]]]
    censoring_scores: NotRequired[Released[list[CensoringScore]]]
    memorisation: NotRequired[Released[list[Memorisation]]]
    without_suspects: NotRequired[Released[list[SecondScore]]]
    mixed_scales: NotRequired[Released[list[MixedScale]]]
    characteristics: NotRequired[list[Characteristic]]
    model_settings: NotRequired[list[ModelSettings]]
    model_coefficients: NotRequired[list[Coefficient]]
    set_thresholds: NotRequired[list[SetThreshold]]
    pooled_set_thresholds: NotRequired[list[SetThreshold]]
    set_cautions: NotRequired[list[SetCaution]]
    spend: Annotated[Spend | None, Mark.ESSENTIAL]
    scoring: Annotated[dict[str, Any], Mark.ESSENTIAL]
    packages: dict[str, str]
    assurances: NotRequired[Annotated[list[Assurance], Mark.ESSENTIAL]]
    ranks: Released[list[Rank]]
    detectable: list[Detectable]
    calibration: list[CalibrationFinding]
    verdicts: list[Verdict]
    cautions: list[Caution]
    alarms: Annotated[list[Alarm], Mark.REWORDABLE]


def record_types() -> dict[str, type]:
    """By the name of each of the engine's lists: the type of its records."""
    hints = get_type_hints(ResultsFile)
    return {name: get_args(hint)[0] for name, hint in hints.items() if get_origin(hint) is list}
