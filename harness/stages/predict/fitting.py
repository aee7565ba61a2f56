"""Makes the predictor of one job ready to answer: built, opened, checked and fitted."""

import json
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

from harness.errors import InputError, SetupError, Stopped
from harness.files import read_parquet
from harness.plugin.case import Case, Cases
from harness.plugin.deadlines import DeadlinePassed, call_plugin
from harness.plugin.error_messages import as_failure, as_safe_stop
from harness.plugin.models import Model
from harness.plugin.predictor import JobContext, Predictor
from harness.plugin.registry import Registry
from harness.stages.predict.job import Job, Recorder, load_examples
from harness.store.evidence import IMAGES, TaskEvidence
from harness.store.journal import Attempt


@asynccontextmanager
async def ready_predictor(
    job: Job, model: Model, registry: Registry, cases: Mapping[str, Case], record: Recorder
) -> AsyncIterator[Predictor | None]:
    """Yields `None` if a step failed. That failure is then on record for every pending case."""
    call = partial(call_plugin, timeout=job.fit_timeout)
    predictor: Predictor | None
    shown: list[Case] = []  # whose text must be blanked in an error message
    checking = False
    async with AsyncExitStack() as stack:
        try:
            with _warning_if_slow(job, record):
                predictor = await call(_build, job, model, registry, cases)
                assert predictor is not None
                stack.push_async_callback(predictor.close_job)
                await call(predictor.open_job)
                if predictor.defines("check"):
                    shown += (cases[id] for id in job.predicted)
                    checking = True
                    await call(predictor.check, Cases(shown))
                    checking = False
                fit_seconds = 0.0
                if predictor.defines("fit"):
                    started = time.perf_counter()
                    development = Cases(cases[id] for id in job.development["case_id"].to_list())
                    shown += development
                    await call(predictor.fit, Cases(development), job.development.drop("case_id"))
                    fit_seconds = time.perf_counter() - started
                    fit_seconds += sum(predictor.take_charged_seconds(case.id) for case in development)
                learnt = json.dumps(predictor.learnt(), default=lambda array: array.tolist())
        except Stopped as stop:
            raise as_safe_stop(stop, shown) from None
        except Exception as error:
            stops_the_run = InputError if checking else SetupError
            if isinstance(error, stops_the_run):
                raise InputError(f"model {job.model.label}: {error}") from None
            predictor = None
            record.attempts(_fit_errors(job, cases, error, shown))
        else:
            record.fit(fit_seconds, learnt)
        yield predictor


def _fit_errors(job: Job, cases: Mapping[str, Case], error: Exception, shown: list[Case]) -> list[Attempt]:
    message = str(as_failure(error, shown))
    if isinstance(error, DeadlinePassed):
        message = f"it was still loading or fitting after the fit_timeout of {job.fit_timeout:g} seconds"
    failed = partial(Attempt, attempt=0, status="fit_error", value=None, seconds=0.0, machine_seconds=0.0)
    return [failed(id, cases[id].digest, repetition, error=message) for id, repetition, _ in job.pending]


@contextmanager
def _warning_if_slow(job: Job, record: Recorder) -> Iterator[None]:
    """The timer runs on a thread, since an async method that blocks would hold up one on the event loop."""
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


def _build(job: Job, model: Model, registry: Registry, cases: Mapping[str, Case]) -> Predictor:
    evidence = job.evidence.absolute().parent
    context = JobContext(
        use=job.model.use,
        task=job.brief,
        seed=job.seed,
        cache=job.cache.absolute(),
        attached=read_parquet(job.attached) if job.attached else None,
        layout=TaskEvidence(job.evidence).layout(job.model.selection) if model.predictor.uses_layout else None,
        timeout=job.timeout,
        fit_timeout=job.fit_timeout,
        run_folder=evidence.parent,
        images_folder=evidence / IMAGES if any(case.images for case in cases.values()) else None,
        examples=load_examples(job.examples, cases),
    )
    if job.isolation:
        return job.isolation.build(model, registry, context)
    return model.predictor.for_job(model.options, context)
