"""The executor that runs jobs on a cluster. Workers use the local executor, and send back what it records."""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Event, Queue

from harness.errors import InputError
from harness.plugin.deadlines import run_to_end
from harness.plugin.models import resolve_model
from harness.process.cluster import Cluster, WorkerLost, WorkerSetup, on_a_worker, registry_of
from harness.stages.predict.job import Job, Pending, Recorder, is_last
from harness.stages.predict.local_executor import LocalExecutor
from harness.store.budget import Account, Budget
from harness.store.journal import Attempt, Journal

SECONDS_BETWEEN_DELIVERIES = 0.2
MAX_LOSSES = 3
"""How many workers in a row may die on a job with nothing to show."""

Delivery = tuple[str, tuple[Any, ...]]
"""A method of the recorder, and its arguments."""


class ClusterExecutor:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._queue = Queue(cluster.setup.token, cluster.client)
        self._running: dict[str, Callable[[Sequence[Delivery]], None]] = {}
        self._reading = asyncio.Lock()

    async def run(self, job: Job, record: Recorder) -> None:
        """If its worker dies, what is left of the job goes to another."""
        losses = 0
        while job.pending:
            delivered = await self._run_on_one_worker(job, record)
            if delivered is None:
                return
            losses = 1 if delivered else losses + 1
            if losses >= MAX_LOSSES:
                raise WorkerLost(f"{job.model.label} keeps killing its worker; it may need more memory")
            job = replace(job, pending=_still_pending(job, delivered))

    async def _run_on_one_worker(self, job: Job, record: Recorder) -> list[Attempt] | None:
        """`None` if the job ended, and otherwise the attempts that came before its worker died."""
        cluster = self._cluster
        name = uuid4().hex
        delivered: list[Attempt] = []

        def take(deliveries: Sequence[Delivery]) -> None:
            for method, arguments in deliveries:
                getattr(record, method)(*arguments)
                delivered.extend(arguments[0] if method == "attempts" else ())

        self._running[name] = take
        ending = asyncio.create_task(asyncio.to_thread(cluster.call, run_job, cluster.setup, job, name))
        try:
            while not (await asyncio.wait([ending], timeout=SECONDS_BETWEEN_DELIVERIES))[0]:
                if next(iter(self._running)) == name:  # the oldest job reads for all
                    await self._read()
            await self._read()
            return None if ending.result() else delivered
        finally:
            del self._running[name]
            ending.cancel()
            with suppress(OSError, RuntimeError):
                await asyncio.to_thread(Event(name, cluster.client).clear)

    async def _read(self) -> None:
        async with self._reading:
            try:
                messages = await asyncio.to_thread(self._queue.get, batch=True)
            except (OSError, RuntimeError):  # the job's result tells of a lost scheduler
                return
            for name, deliveries in map(pickle.loads, messages):
                if name in self._running:
                    self._running[name](deliveries)


def _still_pending(job: Job, delivered: Sequence[Attempt]) -> list[Pending]:
    left = {(item.case_id, item.repetition): item for item in job.pending}
    for attempt in delivered:
        key = attempt.case_id, attempt.repetition
        if is_last(attempt, job.retries):
            left.pop(key, None)
        elif key in left:
            left[key] = left[key]._replace(used=max(left[key].used, attempt.attempt))
    return list(left.values())


def run_job(setup: WorkerSetup, job: Job, name: str) -> bool:
    """On a worker. False if the job was begun before: Dask starts a dead worker's task again from the top."""
    running_flag = Event(name)
    (executor, queue) = _executor_and_queue(setup)
    if running_flag.is_set():
        return False
    running_flag.set()
    with on_a_worker():
        model = resolve_model(job.model, job.brief.kind, registry_of(setup))
        if job.isolation:  # a worker that cannot isolate is no failure of the model
            job.isolation.sandbox_of(model, registry_of(setup))
    if model.source_hash != job.source_hash:
        raise InputError(f"executor: a worker has another version of the code of {job.model.label}")
    outbox: list[Delivery] = []

    def post(method: str) -> Callable[..., None]:
        return lambda *arguments: outbox.append((method, arguments))

    async def work(account: Account) -> None:
        record = Recorder(post("attempts"), post("blame"), post("fit"), post("warn"), account)
        running = asyncio.create_task(executor.run(job, record))
        while True:
            ended, _ = await asyncio.wait([running], timeout=SECONDS_BETWEEN_DELIVERIES)
            ready = list(outbox)
            if ready:
                del outbox[: len(ready)]  # a warning may have come since, from another thread
                await asyncio.to_thread(queue.put, pickle.dumps((name, ready)))
            if ended:
                return running.result()
            if not await asyncio.to_thread(running_flag.is_set):
                running.cancel()

    with closing(Journal(Path(":memory:"))) as unused:  # a worker makes no model call, and has no money
        run_to_end(work(Account(0, unused.ledger, Budget(0, unused.ledger), job.concurrency, post("warn"))))
    return True


@lru_cache(maxsize=1)
def _executor_and_queue(setup: WorkerSetup) -> tuple[LocalExecutor, Queue]:
    return LocalExecutor(registry_of(setup)), Queue(setup.token)
