"""Makes the predictor of one job, with all that the engine gives it."""

from collections.abc import Iterable

import polars as pl

from ..case import Case
from ..evidence import IMAGES
from ..folder import RunFolder
from ..outside.command import Command
from ..predictor import Predictor
from ..registry import Registry
from .executor import Job
from .models import Model


def build(job: Job, model: Model, registry: Registry, cases: Iterable[Case]) -> Predictor:
    attached = job.attached and pl.read_parquet(job.attached, glob=False, hive_partitioning=False)
    given = {"cache": job.cache.absolute(), "attached": attached}
    if job.isolation:
        predictor = job.isolation.build(model, registry, job.brief, job.seed, given)
    else:
        predictor = model.predictor._build(model.options, job.brief, job.seed, job.model.use, **given)
    if isinstance(predictor, Command):
        evidence = job.evidence.absolute().parent
        predictor._timeout, predictor._home = job.timeout, RunFolder(evidence.parent)
        predictor._fit_timeout = job.fit_timeout
        predictor._images = evidence / IMAGES if any(case.images for case in cases) else None
    return predictor
