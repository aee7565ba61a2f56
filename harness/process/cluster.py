"""Runs the engine's own functions on Dask workers."""

import asyncio
import logging
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import loky  # noqa: F401 (it registers the start method "loky")
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, Nanny, Security, comm
from distributed.client import ClosedClientError, FutureCancelledError

from harness.config.study import Study
from harness.errors import InputError, SafeStop, Stopped
from harness.plugin.deadlines import run_to_end
from harness.plugin.registry import Registry

log = logging.getLogger("harness")

SECONDS_TO_JOIN = 10
SECONDS_BETWEEN_LOOKS = 5
SECONDS_TO_RESTART = 120
_PROFILER = "distributed.worker.profile.enabled"
"""Dask's profiler calls `sys._current_frames`, which on Python 3.11 can freeze a worker that has many threads."""
_LOCAL = {
    "distributed.worker.multiprocessing-method": "loky",  # `spawn` would run the user's script again in each worker
    "distributed.worker.daemon": False,  # so that a worker may start processes of its own
    _PROFILER: False,
    "distributed.deploy.lost-worker-timeout": "365d",  # by default, one that takes 15 s to start again is closed
}
# Ctrl-C reaches the workers too, and each would print a traceback. The run closes them itself.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, lambda *_: None)"


class _KillingNanny(Nanny):  # type: ignore[misc]
    """Kills a worker that is slow to exit. Dask would do so through a method that loky's processes lack."""

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        pid = self.pid

        def kill_process() -> None:
            with suppress(psutil.Error):
                psutil.Process(pid).kill()

        # Dask's own attempt comes at 0.8 of the timeout.
        timer = asyncio.get_running_loop().call_later(timeout / 2, kill_process if pid else lambda: None)
        try:
            await super().kill(timeout=timeout, reason=reason)
        finally:
            timer.cancel()


class WorkerLost(SafeStop):
    """The workers that took a piece of work died."""


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker needs before it can take the work of one stage."""

    token: str
    release: str
    folder: Path
    plugins: bytes
    """A pickled function that gives the registry."""


class Cluster:
    def __init__(self, client: Client, folder: Path, plugins: Callable[[], Registry]) -> None:
        self.client = client
        self.setup = WorkerSetup(uuid4().hex, version("onco-harness"), folder.absolute(), pickle.dumps(plugins))
        self._empty_since: float | None = None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Have a worker call it, and wait."""
        # Pickled here, because a plugin file's classes can be unpickled only once the worker has loaded it.
        work = pickle.dumps((function, arguments))
        key = f"{function.__name__}-{uuid4().hex}"
        try:
            value, error = self._result(self.client.submit(_call, self.setup, work, key=key))
        except KilledWorker:
            causes = "it may need more memory, or the workers may lack onco-harness"
            raise WorkerLost(f"a piece of work keeps killing its worker; {causes}") from None
        except (FutureCancelledError, ClosedClientError, OSError):
            raise SafeStop("the connection to the scheduler was lost") from None
        if error:
            raise error
        return value

    def look_for_workers(self) -> None:
        """Warn once when no worker is left. If the run's own cluster stays empty, stop: nobody can add one to it."""
        since = self._empty_since
        if self.client.nthreads():
            self._empty_since = None
        elif since is None:
            self._empty_since = time.monotonic()
            log.warning("The scheduler has no worker. The run waits for one.")
        elif self.client.cluster and time.monotonic() - since > SECONDS_TO_RESTART:
            raise SafeStop("the workers have died, and none has started again")

    def _result(self, future: Future[Any]) -> Any:
        try:
            while True:
                try:
                    return future.result(timeout=SECONDS_BETWEEN_LOOKS)
                except TimeoutError:
                    with suppress(OSError, RuntimeError, AttributeError):  # the result tells of a lost scheduler
                        self.look_for_workers()
        finally:
            future.release()  # or Dask does the work again when the worker that holds its result dies


@contextmanager
def connect(study: Study, folder: Path, plugins: Callable[[], Registry]) -> Iterator[Cluster]:
    with ExitStack() as stack:
        address: Any = study.executor
        if address == "dask":
            stack.enter_context(dask.config.set(_LOCAL))
            # With TLS under a throwaway key, no other user of this machine can send the workers code.
            address = stack.enter_context(
                LocalCluster(
                    n_workers=study.workers or CPU_COUNT,
                    threads_per_worker=1,
                    worker_class=_KillingNanny,
                    memory_limit=0,
                    security=True,
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False, "http_prefix": uuid4().hex},
                    preload=[_IGNORE_CTRL_C],
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            if isinstance(address, str):
                run_to_end(_try_handshake(address))
            client = stack.enter_context(Client(address, timeout=SECONDS_TO_JOIN, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"executor: no scheduler can be joined at {study.executor}: {str(error) or 'no answer'}"
            ) from None
        cluster = Cluster(client, folder, plugins)
        cluster.look_for_workers()
        _warn_of_profiler(client)
        yield cluster


def _warn_of_profiler(client: Client) -> None:
    if client.cluster is None and True in client.run(_profiler_can_freeze, on_error="ignore").values():
        log.warning(
            "Dask's profiler can freeze a worker on Python 3.11. "
            "Start the workers with DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False."
        )


def _profiler_can_freeze() -> bool:
    return sys.version_info < (3, 12) and bool(dask.config.get(_PROFILER))


async def _try_handshake(address: str) -> None:
    """Try the handshake under a timeout. Dask has none for it, so a port that is no scheduler's would hang the run."""
    async with asyncio.timeout(SECONDS_TO_JOIN):
        (await comm.connect(address, **Security().get_connection_args("client"))).abort()


@lru_cache(maxsize=1)
def registry_of(setup: WorkerSetup) -> Registry:
    """On a worker: the plugins, loaded once for the stage."""
    release = version("onco-harness")
    if release != setup.release:
        raise InputError(f"executor: a worker has onco-harness {release}, but this machine has {setup.release}")
    if not setup.folder.is_dir():
        raise InputError(f"executor: a worker cannot see {setup.folder}; put it on a shared file system")
    with on_a_worker():
        registry: Registry = pickle.loads(setup.plugins)()
    return registry


@contextmanager
def on_a_worker() -> Iterator[None]:
    """Blame an `InputError` on the worker's setup, for a step that has already succeeded on the coordinator."""
    try:
        yield
    except InputError as error:
        needs = "Workers need the same plugins installed, and the study's files at the same paths"
        raise InputError(f"executor: on a worker: {str(error).rstrip('.')}. {needs}") from None


def _call(setup: WorkerSetup, work: bytes) -> tuple[Any, Exception | None]:
    """The errors that are meant for the user are returned, since Dask would log one that is raised."""
    try:
        registry_of(setup)
        function, arguments = pickle.loads(work)
        with warnings.catch_warnings(action="ignore"):  # one may quote a patient's file
            return function(*arguments), None
    except (InputError, Stopped, OSError) as error:
        return None, error
