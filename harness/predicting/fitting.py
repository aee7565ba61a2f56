"""Makes the predictor of one job ready to answer: built, opened, checked and fitted."""

import json
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

from ..calls import Caller, Overdue
from ..case import Case, Cases
from ..errors import InputError, Stopped
from ..evidence import IMAGES
from ..folder import RunFolder, read_parquet
from ..journal import Attempt
from ..outside.command import Command
from ..outside.process import MissingProgram
from ..predictor import Predictor
from ..registry import Registry
from .executor import Job, Recorder
from .models import Model, resolve_model
from .retries import as_failure, as_halt


@asynccontextmanager
async def fitted(
    job: Job, registry: Registry, cases: Mapping[str, Case], caller: Caller, record: Recorder
) -> AsyncIterator[Predictor | None]:
    """`None` if that failed, which is then on record for every pending case."""
    model, call = resolve_model(job.model, job.brief.kind, registry), partial(caller.call, timeout=job.fit_timeout)
    predictor: Predictor | None
    shown: list[Case] = []
    checking = False
    async with AsyncExitStack() as stack:
        try:
            with _watched(job, record):
                predictor = await call(_build, job, model, registry, cases.values())
                assert predictor is not None
                stack.push_async_callback(predictor._close)
                await call(predictor._open)
                if checking := predictor.defines("check"):
                    shown += (cases[id] for id in job.predicted)
                    await call(predictor.check, Cases(shown))
                    checking = False
                seconds, started = 0.0, time.perf_counter()
                if predictor.defines("fit"):
                    shown += (development := [cases[id] for id in job.development["case_id"].to_list()])
                    await call(predictor.fit, Cases(development), job.development.drop("case_id"))
                    seconds = time.perf_counter() - started
                    seconds += sum(predictor._charged.pop(case.id, 0.0) for case in development)
                learns = predictor.defines("fit") or isinstance(predictor, Command)
                learnt = json.dumps(predictor.learnt(), default=lambda array: array.tolist()) if learns else None
        except Stopped as stop:
            raise as_halt(stop, shown) from None
        except Exception as error:
            if isinstance(error, InputError if checking else MissingProgram):
                raise InputError(f"model {job.model.label}: {error}") from None
            predictor, message = None, str(as_failure(error, shown))
            if isinstance(error, Overdue):
                message = f"it was still loading or fitting after the fit_timeout of {job.fit_timeout:g} seconds"
            failed = partial(Attempt, attempt=0, status="fit_error", value=None, seconds=0.0, machine_seconds=0.0)
            record.attempts([failed(id, cases[id].digest, number, error=message) for id, number, _ in job.pending])
        else:
            if learnt:
                record.fit(seconds, learnt)
        yield predictor


@contextmanager
def _watched(job: Job, record: Recorder) -> Iterator[None]:
    """On a thread, since an async method that blocks would hold up a timer of the event loop."""
    slow = f"{job.model.label} is still loading or fitting after {job.timeout:g} s. "
    if job.fit_timeout:
        slow += f"Its fit_timeout is {job.fit_timeout:g} s."
    else:
        slow += "The run waits for it. If it hangs, press Ctrl-C and resume with fit_timeout=SECONDS."
    timer = threading.Timer(min(job.timeout, threading.TIMEOUT_MAX), record.warn, [slow])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _build(job: Job, model: Model, registry: Registry, cases: Iterable[Case]) -> Predictor:
    attached = job.attached and read_parquet(job.attached)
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
