"""The executor seam: a job goes in, and its attempts come out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import polars as pl

from ..journal import Attempt
from ..ledger import Account
from ..predictor import Brief
from ..study import ModelSpec

if TYPE_CHECKING:
    from ..outside.isolation import Isolation


class Pending(NamedTuple):
    case_id: str
    repetition: int
    used: int
    """How many of its attempts are gone."""


@dataclass(frozen=True)
class Job:
    """One model on one split. It can be pickled, and holds no label but that split's development labels."""

    model: ModelSpec
    code: str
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
    isolation: "Isolation | None" = None
    """In a frozen study."""


@dataclass(frozen=True)
class Recorder:
    """Where an executor delivers. Each call returns once the journal has it."""

    attempts: Callable[[Sequence[Attempt]], None]
    excuse: Callable[[Sequence[Attempt]], None]
    """Takes back attempts that turn out to have met an outage."""
    fit: Callable[[float, str], None]
    """Its seconds, and what it learnt as JSON."""
    warn: Callable[[str], None]
    """Tells the user, wherever the job runs. Any thread may call it."""
    account: Account
    """For model calls, which are made only by the coordinator."""


def is_last(attempt: Attempt, retries: int) -> bool:
    """Whether its repetition has ended, for this run."""
    return attempt.attempt > retries or attempt.final_under is not None or attempt.status in ("accepted", "fit_error")


class Executor(Protocol):
    async def run(self, job: Job, record: Recorder) -> None:
        """Make every pending prediction, delivering the attempts as they end."""
