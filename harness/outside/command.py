"""The base class of predictors that run as another program. docs/commands.md gives the protocol."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from ..case import Case, Cases
from ..errors import Failure
from ..inputs import settings
from ..predictor import Predictor
from ..turn import TURN
from .process import Process
from .sandbox import Sandbox

PROTOCOL = 1


class Command(Predictor):
    """Runs a program once per job, and exchanges lines of JSON with it. Define `arguments`.

    A crash, a hang or a line that is no reply fails the attempt and ends the program. The next attempt starts it
    again, and repeats its fit.
    """

    class Options(settings.Options):
        """Subclass this to take further options."""

        folder: Path = Field(default_factory=Path.cwd, exclude=True)
        """The program's working folder. Default: that of the study file."""
        fit_timeout: settings.Positive | None = Field(default=None, exclude=True)
        """Seconds for the fit step. Default: no limit."""

    kinds = ("time_to_event", "class", "ordinal")
    learns: ClassVar[bool] = False
    """Whether the program gets a fit step."""

    _sandbox: Sandbox | None = None
    _timeout: float | None = None
    _images: Path | None = None
    _process: Process | None = None
    _scratch: TemporaryDirectory[str] | None = None

    def arguments(self) -> Sequence[str | Path]:
        """The program and its arguments. No shell reads them."""
        raise NotImplementedError

    def environment(self) -> Mapping[str, str]:
        """Further environment variables for the program."""
        return {}

    def needs(self) -> Sequence[Path]:
        """What the program reads under isolation, besides its installation, its arguments and `Path` options."""
        return []

    def settings(self) -> Mapping[str, Any]:
        """The `options` of the start step."""
        return {}

    def send(self, cases: Cases, folder: Path) -> Mapping[str, Any] | None:
        """Write the cases of one step to an empty folder. May return further fields for the step's line."""
        ids = pl.Series("case_id", [case.id for case in cases], pl.String)
        ids.to_frame().write_csv(folder / "cases.csv")
        events = cases.events
        events.drop("case").insert_column(0, ids.gather(events["case"])).write_csv(folder / "events.csv")
        shown = [(c.id, str(i.file), i.media_type, i.modality, i.day, i.caption) for c in cases for i in c.images]
        columns = ["case_id", "file", "media_type", "modality", "day", "caption"]
        pl.DataFrame(shown, columns, orient="row", infer_schema_length=None).write_csv(folder / "images.csv")
        return None

    def receive(self, answer: Any) -> Any:
        """Turn one case's answer, as JSON, into a predictor's answer. May raise a `Failure` for that case."""
        if isinstance(answer, dict) and isinstance(answer.get("scores"), list | dict):
            import harness

            return harness.Scores(answer["scores"], call=answer.get("call"))
        return answer

    def learnt(self) -> dict[str, Any]:
        """What the replies to the start and fit steps gave as `learnt`."""
        return self._learnt

    @classmethod
    def defines(cls, method: str) -> bool:
        if method == "fit" and cls.fit is Command.fit:
            return cls.learns
        return super().defines(method)

    async def fit(self, cases: Cases, labels: pl.DataFrame) -> None:
        await self._open()
        message = self._step("fit", cases)
        self._send_labels(cases, labels, Path(message["folder"]))
        await self._prepare(message, self.options.fit_timeout)
        self._history.append((message, self.options.fit_timeout))

    async def predict_many(self, cases: Cases) -> list[Any]:
        reply = await self._exchange("predict", cases)
        answers = reply.get("answers")
        return [self._answer(answers, case) for case in cases]

    def _answer(self, answers: Any, case: Case) -> Any:
        """A case that failed is returned as its `Failure`, so that it does not take its batch with it."""
        try:
            if case.id not in answers:
                raise Failure("invalid", "the reply has no answer for this case")
            self._raise_error(answers[case.id])
            return self.receive(answers[case.id])
        except Failure as failure:
            return failure

    async def _exchange(self, step: str, cases: Cases) -> dict[str, Any]:
        """One step on some cases. The clock stands while another has the program, and while it is started again."""
        await self._open()
        turn = TURN.get(None)
        with turn.in_queue() if turn else nullcontext():
            await self._free.acquire()
        try:
            with turn.in_queue() if turn else nullcontext():
                await self._revive()
            return await self._ask(self._step(step, cases) | {"repetition": self.repetition})
        finally:
            self._free.release()

    def _step(self, step: str, cases: Cases) -> dict[str, Any]:
        folder = self._inbox / step
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        own = self.send(cases, folder) or {}
        return {"step": step, "folder": str(folder), "cases": [case.id for case in cases], **own}

    def _send_labels(self, cases: Cases, labels: pl.DataFrame, folder: Path) -> None:
        ids = pl.Series("case_id", [case.id for case in cases], pl.String)
        labels.cast({pl.Boolean: pl.Int8}).insert_column(0, ids).write_csv(folder / "labels.csv")

    def _greeting(self) -> dict[str, Any]:
        task = asdict(self.task)
        return {"task": task.pop("name"), **task, "seed": self.seed, "options": dict(self.settings())}

    async def _open(self) -> None:  # type: ignore[override]
        if self._scratch:
            return
        self._scratch = TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True)
        self._inbox, self._state = (Path(self._scratch.name).resolve() / name for name in ("in", "state"))
        self._inbox.mkdir()
        self._state.mkdir()
        self._free, self._learnt = asyncio.Lock(), dict[str, Any]()
        start = {"step": "start", "protocol": PROTOCOL, "state": str(self._state), **self._greeting()}
        self._history = [(start, self._timeout)]
        await self._revive()

    async def _close(self) -> None:
        await self._end(gently=True)
        if self._scratch:
            self._scratch.cleanup()
            self._scratch = None

    async def _revive(self) -> None:
        if self._process:
            return
        arguments, environment = list(map(str, self.arguments())), dict(os.environ)
        if self._sandbox:
            given = [self._inbox, *filter(None, [self._images])]
            prefix = self._sandbox.prefix(self._wanted(arguments), given, self._writable(), self.options.folder)
            arguments, environment = prefix + arguments, self._sandbox.environment(environment)
        self._process = await Process.start(arguments, self.options.folder, environment | dict(self.environment()))
        for message, timeout in self._history:
            await self._prepare(message, timeout)

    def _writable(self) -> list[Path]:
        return [self._state]

    def _wanted(self, arguments: list[str]) -> Iterator[Path]:
        yield from self.needs()
        yield from paths_in(self.options.model_dump())
        yield from filter(os.path.isfile, (self.options.folder / word for word in arguments))
        program = shutil.which(self.options.folder / arguments[0] if os.sep in arguments[0] else arguments[0])
        if program:
            yield from installation(Path(program))

    async def _prepare(self, message: dict[str, Any], timeout: float | None) -> None:
        """A step that must succeed before the program is of any use."""
        try:
            async with asyncio.timeout(timeout):
                reply = await self._ask(message)
        except TimeoutError:
            cause = f"no reply to the {message['step']} step within {timeout:g} seconds; is the output flushed?"
            raise Failure("timeout", cause) from None
        except Exception:
            await self._end()
            raise
        if isinstance(learnt := reply.get("learnt"), dict):
            self._learnt |= learnt

    async def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        assert self._process
        try:
            reply = await self._process.ask(message)
            if message["step"] == "predict" and not isinstance(reply.get("error"), str):
                answers = reply.get("answers")
                if not isinstance(answers, dict) or not answers.keys() <= set(message["cases"]):
                    raise Failure("invalid", "the reply must have answers by the ids of the cases that were sent")
        except BaseException:
            await self._end()
            raise
        self._raise_error(reply)
        return reply

    def _raise_error(self, reply: Any) -> None:
        if isinstance(reply, dict) and isinstance(reply.get("error"), str):
            kind = reply.get("kind")
            named = isinstance(kind, str) and kind.isidentifier() and kind != "accepted" and len(kind) <= 40
            raise Failure(str(kind) if named else "error", reply["error"], final=reply.get("final") is True)

    async def _end(self, *, gently: bool = False) -> None:
        process, self._process = self._process, None
        if process:
            await process.end(gently=gently)


def paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def installation(program: Path) -> Iterator[Path]:
    """A program, and the libraries beside its `bin` folder, as in a conda or virtual environment."""
    for path in (program, program.resolve()):
        yield path
        prefix = path.parent.parent
        if path.parent.name == "bin" and prefix not in (Path.home(), Path.home() / ".local", Path("/")):
            yield from (prefix / name for name in ("bin", "lib", "lib64", "libexec", "share", "etc", "pyvenv.cfg"))
