"""Runs the engine's own functions on Dask workers."""

import asyncio
import logging
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, Security, comm
from distributed.client import ClosedClientError, FutureCancelledError
from joblib.externals.loky.backend.process import LokyProcess

from .calls import run_to_end
from .errors import Halt, InputError, Stopped
from .registry import Registry
from .study import Study

log = logging.getLogger("harness")

SECONDS_TO_JOIN = 10
_LOCAL = {
    "distributed.worker.multiprocessing-method": "loky",  # `spawn` would run the user's script again in each worker
    "distributed.worker.daemon": False,  # so that a worker may start processes of its own
}
# Dask kills a worker that is slow to exit, which loky's processes do not provide for.
LokyProcess.kill = lambda process: psutil.Process(process.pid).kill()


class WorkerLost(Halt):
    """The workers that took a piece of work died."""


@dataclass(frozen=True)
class Setting:
    """What a worker needs before it can take the work of one stage."""

    token: str
    release: str
    folder: Path
    plugins: bytes
    """A pickled function that gives the registry."""


class Cluster:
    def __init__(self, client: Client, folder: Path, plugins: Callable[[], Registry]) -> None:
        self.client = client
        self.setting = Setting(uuid4().hex, version("onco-harness"), folder.absolute(), pickle.dumps(plugins))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Have a worker call it, and wait."""
        # Pickled here, because a plugin file's classes can be unpickled only once the worker has loaded it.
        work, key = pickle.dumps((function, arguments)), f"{function.__name__}-{uuid4().hex}"
        try:
            value, error = self.client.submit(_call, self.setting, work, key=key).result()
        except KilledWorker:
            raise WorkerLost("a piece of work keeps killing its worker; it may need more memory") from None
        except (FutureCancelledError, ClosedClientError, OSError):
            raise Halt("the connection to the scheduler was lost") from None
        if error:
            raise error
        return value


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
                    memory_limit=0,
                    security=True,
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False, "http_prefix": uuid4().hex},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            if isinstance(address, str):
                run_to_end(_greet(address))
            client = stack.enter_context(Client(address, timeout=SECONDS_TO_JOIN, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"executor: no scheduler can be joined at {study.executor}: {str(error) or 'no answer'}"
            ) from None
        if not client.nthreads():
            log.warning("The scheduler has no worker yet. The run waits for one.")
        yield Cluster(client, folder, plugins)


async def _greet(address: str) -> None:
    """Dask's own timeout does not cover the handshake, so a port that is no scheduler's would hang the run."""
    async with asyncio.timeout(SECONDS_TO_JOIN):
        (await comm.connect(address, **Security().get_connection_args("client"))).abort()


@lru_cache(maxsize=1)
def registry_of(setting: Setting) -> Registry:
    """On a worker: the plugins, loaded once for the stage."""
    if (release := version("onco-harness")) != setting.release:
        raise InputError(f"executor: a worker has onco-harness {release}, but this machine has {setting.release}")
    if not setting.folder.is_dir():
        raise InputError(f"executor: a worker cannot see {setting.folder}; put it on a shared file system")
    registry: Registry = pickle.loads(setting.plugins)()
    return registry


def _call(setting: Setting, work: bytes) -> tuple[Any, Exception | None]:
    """The errors that are meant for the user are returned, since Dask would log one that is raised."""
    try:
        registry_of(setting)
        function, arguments = pickle.loads(work)
        with warnings.catch_warnings(action="ignore"):  # one may quote a patient's file
            return function(*arguments), None
    except (InputError, Stopped, OSError) as error:
        return None, error
