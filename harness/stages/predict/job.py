"""What an executor is given, a `Job`, and where it delivers the attempts, a `Recorder`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.plugin.api_use import Example
from harness.plugin.case import Case
from harness.plugin.predictor import Brief
from harness.process.isolation import Isolation
from harness.stages.predict.turns import Turns
from harness.store.budget import Account
from harness.store.journal import Attempt


class Pending(NamedTuple):
    case_id: str
    repetition: int
    used: int
    """How many attempts it has used."""


class History(NamedTuple):
    """What earlier runs left of a job that makes model calls."""

    was_tried: bool = False
    was_accepted: bool = False
    failed: Sequence[tuple[str, tuple[str, str]]] = ()
    """Each case that the model has failed, with the status and the error."""

    @property
    def was_answered(self) -> bool:
        return self.was_accepted or bool(self.failed)


@dataclass(frozen=True)
class Job:
    """One model on one split. It can be pickled, and holds no label but that split's development labels."""

    model: ModelSpec
    source_hash: str
    """The hash of the model's code, which a worker's must equal."""
    brief: Brief
    seed: int
    evidence: Path
    """The task's folder."""
    condition: str
    development: pl.DataFrame
    predicted: Sequence[str]
    """The ids of all the split's cases to predict, finished or not."""
    pending: Sequence[Pending]
    retries: int
    timeout: float
    fit_timeout: float | None
    concurrency: int
    attached: Path | None
    cache: Path
    isolation: Isolation | None = None
    """In a frozen study."""
    history: History = field(default_factory=History)
    stop_after_failures: int = 0
    examples: Mapping[str, str] = field(default_factory=dict)
    """The outcomes, in words and by case id, of the development cases that language models are shown."""


def load_examples(outcomes: Mapping[str, str], cases: Mapping[str, Case]) -> tuple[Example, ...]:
    return tuple(Example(cases[id], outcome) for id, outcome in outcomes.items())


@dataclass(frozen=True)
class Recorder:
    """Where an executor delivers. Each call returns once the journal has it."""

    attempts: Callable[[Sequence[Attempt]], None]
    blame: Callable[[Attempt], None]
    """Replaces a repetition's last attempt, a server's fault, that turns out to count against the model."""
    fit: Callable[[float, str], None]
    """Its seconds, and what it learnt as JSON."""
    warn: Callable[[str], None]
    """Tells the user, wherever the job runs. Any thread may call it."""
    account: Account
    """For model calls, which are made only by the coordinator."""
    turns: Turns | None = None
    """If the job runs side by side with others."""


def is_last(attempt: Attempt, retries: int) -> bool:
    """Whether no further attempt at this repetition will be made in this run."""
    return attempt.attempt > retries or attempt.final_under is not None or attempt.status in ("accepted", "fit_error")


class Executor(Protocol):
    async def run(self, job: Job, record: Recorder) -> None:
        """Make every pending prediction, delivering the attempts as they end."""
