"""Runs a Python plugin in another process, as a `Command` whose program is `worker.py`."""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.errors import Failure, InputError, Stopped
from harness.plugin.case import Case, Cases
from harness.plugin.predictor import JobContext, Predictor
from harness.process.command import Command
from harness.process.sandbox import Sandbox, installation

MAX_PATIENCE = 100


class WorkerProxy(Command):
    """Stands in for a predictor that runs in another process. Whatever comes back is checked before use."""

    plugin: ClassVar[type[Predictor]] = Predictor
    spec: ModelSpec
    files: Sequence[Path] = ()
    """The plugin's file, unless it is installed."""
    visible: Sequence[Path] = ()
    """The files and folders among its options."""
    _inquiry: tuple[str, dict[str, object]] | None = None

    @classmethod
    def for_plugin(
        cls,
        plugin: type[Predictor],
        spec: ModelSpec,
        job: JobContext,
        sandbox: Sandbox | None,
        files: Sequence[Path],
        visible: Sequence[Path],
    ) -> Self:
        proxy_class: type[Self] = type(cls.__name__, (cls,), {"plugin": plugin})
        proxy = proxy_class.for_job(cls.Options(folder=spec.relative_to), job, sandbox)
        proxy.spec = spec
        proxy.files = files
        proxy.visible = visible
        return proxy

    @classmethod
    def defines(cls, method: str) -> bool:
        return method == "check" or cls.plugin.defines(method)

    def arguments(self) -> list[str]:
        return [sys.executable, "-P", "-m", "harness.process.worker"]

    def environment(self) -> dict[str, str]:
        """The installed package cannot be written to, so compiled code is kept with the predictor's cache."""
        compiled = {"NUMBA_CACHE_DIR": str(self.cache / "numba")} if self.cache else {}
        return {"PYTHONPATH": os.pathsep.join(_search_path()), **compiled}

    def needs(self) -> list[Path]:
        return [*_python_paths(), *self.files, *self.visible]

    def send(self, cases: Cases, folder: Path) -> None:
        index = [(case.id, case.digest, case.row_count) for case in cases]
        _write_pickles(
            folder, cases=(cases.events.drop("case"), index, {case.id: case.images for case in cases if case.images})
        )

    async def check(self, cases: Cases) -> None:
        """The worker keeps these cases, so that sending them is on no prediction's clock."""
        await self._ask_and_remember(self._step_message("check", cases), None)

    async def predict(self, case: Case) -> Any:
        (answer,) = await self._ask_for_answers(Cases([case]), alone=True)
        return answer

    async def inquire(self, step: str, **sent: object) -> dict[str, Any]:
        """Start the worker for one question about the plugin."""
        self._inquiry = step, sent
        try:
            await self.open_job()
            return self._reply
        finally:
            await self.close_job()

    def _start_message(self) -> dict[str, Any]:
        job = JobContext(self.use, self.task, self.seed, self.cache, self.attached)
        step, sent = self._inquiry or ("start", {"job": job})
        folder = self._inbox / step
        folder.mkdir()
        _write_pickles(folder, files=list(self.files), **sent)
        if step == "start":
            _write_pickles(folder, model=(self.spec, self.task.kind))
        return {"step": step, "folder": str(folder)}

    def _send_labels(self, cases: Cases, labels: pl.DataFrame, folder: Path) -> None:
        _write_pickles(folder, labels=labels)

    def _step_message(self, step: str, cases: Cases) -> dict[str, Any]:
        return (
            {"step": step, "cases": [case.id for case in cases]}
            if step == "predict"
            else super()._step_message(step, cases)
        )

    def _note_reply(self, reply: dict[str, Any]) -> None:
        super()._note_reply(reply)
        self._reply = reply
        size = reply.get("batch_size")
        if isinstance(size, int) and size > 0:
            vars(self)["batch_size"] = size
        charged = reply.get("charged")
        for id, seconds in charged.items() if isinstance(charged, dict) else ():
            if isinstance(seconds, int | float) and 0 <= seconds < 1e9:
                self._charged_seconds[id] = seconds

    def _error_of(self, reply: dict[str, Any]) -> Exception:
        if reply.get("refuse"):
            return InputError("".join(filter(str.isprintable, reply["error"][:2000])))
        if reply.get("stop"):
            return Stopped(reply["error"])
        failure = super()._error_of(reply)
        assert isinstance(failure, Failure)
        patience = min(int(reply.get("patience") or 0), MAX_PATIENCE)
        pauses: Any = {"transient": bool(reply.get("transient")), "wait": reply.get("wait"), "patience": patience}
        return Failure(failure.kind, str(failure), final=failure.final, **pauses)


def _write_pickles(folder: Path, **sent: object) -> None:
    for name, value in sent.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))


def _search_path() -> list[str]:
    """Where this process finds its packages, without the working folder or a plugin file's."""
    roots = {str(path.parent) for path in _packages()}
    return [entry for entry in sys.path if entry in roots or _is_library(Path(entry))]


def _is_library(path: Path) -> bool:
    return path.name in ("site-packages", "dist-packages") or path.is_relative_to(Path(sys.base_prefix, sys.platlibdir))


def _packages() -> Iterator[Path]:
    for name in {"harness", *(point.module.partition(".")[0] for point in entry_points(group="harness"))}:
        spec = find_spec(name)
        if spec:
            places = spec.submodule_search_locations or [spec.origin or ""]
            yield from map(Path, filter(None, places))


def _python_paths() -> Iterator[Path]:
    """This Python, its libraries, the harness and the installed plugins, wherever an editable install keeps them."""
    yield from installation(Path(sys.executable))
    yield from filter(_is_library, map(Path, sys.path))
    yield from _packages()
