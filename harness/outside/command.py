"""The base class of predictors that run as another program. docs/commands.md gives the protocol."""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from ..calls import OwnFailure
from ..case import Case, Cases
from ..errors import Failure
from ..folder import RunFolder
from ..inputs import settings
from ..predictor import Predictor
from ..turn import TURN
from .case_files import write_cases, write_labels
from .process import MissingProgram, Process
from .reading import installation, paths_in, with_imports
from .sandbox import Sandbox

PROTOCOL = 1


class Command(Predictor):
    """Runs a program once per job, and exchanges lines of JSON with it. Define `arguments`.

    A crash, a hang or a line that is no reply fails the attempt and ends the program. The next attempt starts it
    again, and repeats its fit.
    """

    class Options(settings.Options):
        """Subclass this to take further options."""

        folder: Path = Field(default=Path(), exclude=True)
        """The program's working folder. Default: that of the study file."""

    kinds: ClassVar[tuple[str, ...]] = ("time_to_event", "class", "ordinal")
    learns: ClassVar[bool] = False
    """Whether the program gets a fit step."""

    _sandbox: Sandbox | None = None
    _timeout: float | None = None
    _fit_timeout: float | None = None
    _images: Path | None = None
    _home: RunFolder | None = None
    _process: Process | None = None
    _learnt: Mapping[str, Any] = {}
    _scratch: ExitStack | None = None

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
        write_cases(cases, folder)
        return None

    def receive(self, answer: Any) -> Any:
        """Turn one case's answer, as JSON, into a predictor's answer. May raise a `Failure` for that case."""
        return answer

    def learnt(self) -> dict[str, Any]:
        """What the replies to the start and fit steps gave as `learnt`."""
        return dict(self._learnt)

    @classmethod
    def defines(cls, method: str) -> bool:
        if method == "fit" and cls.fit is Command.fit:
            return cls.learns
        return super().defines(method)

    async def fit(self, cases: Cases, labels: pl.DataFrame) -> None:
        await self.start()
        message = self._step("fit", cases)
        self._send_labels(cases, labels, Path(message["folder"]))
        await self._establish(message, self._fit_timeout)

    async def predict_many(self, cases: Cases) -> list[Any]:
        return await self._answers(cases)

    async def _answers(self, cases: Cases, **more: object) -> list[Any]:
        """The clock stands while another attempt has the program, and while it is started again."""
        await self.start()
        waiting = turn.in_queue if (turn := TURN.get(None)) else nullcontext
        with waiting():
            await self._free.acquire()
        try:
            with waiting():
                await self._revive()
            message = self._step("predict", cases) | {"repetition": self.repetition, **more}
            answers = (await self._ask(message))["answers"]
        finally:
            self._free.release()
        return [self._answer(answers, case) for case in cases]

    def _answer(self, answers: dict[str, Any], case: Case) -> Any:
        """A case that failed is returned as its `Failure`, so that it does not take its batch with it."""
        try:
            if case.id not in answers:
                raise Failure("invalid", "the reply has no answer for this case")
            if _is_error(answers[case.id]):
                raise self._error(answers[case.id])
            return self.receive(answers[case.id])
        except Failure as failure:
            return failure

    def _step(self, step: str, cases: Cases) -> dict[str, Any]:
        shutil.rmtree(folder := self._inbox / step, ignore_errors=True)
        folder.mkdir()
        own = self.send(cases, folder) or {}
        return {"step": step, "folder": str(folder), "cases": [case.id for case in cases], **own}

    def _send_labels(self, cases: Cases, labels: pl.DataFrame, folder: Path) -> None:
        write_labels(cases, labels, folder)

    def _greeting(self) -> dict[str, Any]:
        task = asdict(self.task)
        start = {"step": "start", "protocol": PROTOCOL, "state": str(self._state), "task": task.pop("name")}
        return start | task | {"seed": self.seed, "options": dict(self.settings())}

    async def _open(self) -> None:  # type: ignore[override]
        await self.start()

    async def start(self) -> None:
        """Start the program and give it the start step, unless that has been done. The engine calls it first of all."""
        if self._scratch:
            return
        self._scratch = ExitStack()
        home = self._home or RunFolder(Path(self._scratch.enter_context(TemporaryDirectory())))
        scratch = self._scratch.enter_context(home.scratch())
        self._inbox, self._state = scratch / "in", scratch / "state"
        self._inbox.mkdir()
        self._state.mkdir()
        self._free = asyncio.Lock()
        self._history = [(self._greeting(), self._timeout)]
        await self._revive()

    async def _close(self) -> None:
        await self._end(gently=True)
        if self._scratch:
            self._scratch.close()
            self._scratch = None

    async def _revive(self) -> None:
        if self._process:
            return
        arguments, environment, folder = list(map(str, self.arguments())), dict(os.environ), self.options.folder
        if not folder.is_dir():
            raise MissingProgram(f"its working folder {folder} does not exist")
        program = shutil.which(folder / arguments[0] if os.sep in arguments[0] else arguments[0])
        if not program:
            raise MissingProgram(f"the program {arguments[0]} was not found, or may not be run")
        if self._sandbox:
            arguments = self._isolated(self._sandbox, Path(program), arguments)
            environment = self._sandbox.environment(environment)
        self._process = await Process.start(arguments, folder, environment | dict(self.environment()))
        charged = dict(self._charged)
        for message, timeout in self._history:
            await self._prepare(message, timeout)
        self._charged = charged

    def _isolated(self, sandbox: Sandbox, program: Path, arguments: list[str]) -> list[str]:
        named = filter(os.path.isfile, (self.options.folder / word for word in arguments))
        own = [*self.needs(), *self.reads(self.use, self.options), *paths_in(self.options.model_dump()), *named]
        wanted = [*installation(program), *(file for path in own for file in with_imports(path))]
        if self.cache:
            self.cache.mkdir(parents=True, exist_ok=True)
        given, writable = filter(None, [self._inbox, self._images]), filter(None, [self._state, self.cache])
        return sandbox.prefix(wanted, given, writable, self.options.folder) + arguments

    async def _establish(self, message: dict[str, Any], timeout: float | None) -> None:
        """A step that is repeated whenever the program is started again."""
        await self._prepare(message, timeout)
        self._history.append((message, timeout))

    async def _prepare(self, message: dict[str, Any], timeout: float | None) -> None:
        try:
            async with asyncio.timeout(timeout):
                await self._ask(message)
        except TimeoutError:
            cause = f"no reply to the {message['step']} step within {timeout:g} seconds; is the output flushed?"
            raise OwnFailure("timeout", cause) from None
        except Exception:
            await self._end()
            raise

    async def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        assert self._process
        try:
            reply = await self._process.ask(message)
            if message["step"] == "predict" and not _is_error(reply):
                answers = reply.get("answers")
                if not isinstance(answers, dict) or not answers.keys() <= set(message["cases"]):
                    raise Failure("invalid", "the reply must have answers by the ids of the cases that were sent")
        except BaseException:
            await self._end()
            raise
        if _is_error(reply):
            raise self._error(reply)
        self._took(reply)
        return reply

    def _took(self, reply: dict[str, Any]) -> None:
        if isinstance(learnt := reply.get("learnt"), dict):
            self._learnt = {**self._learnt, **learnt}

    def _error(self, reply: dict[str, Any]) -> Exception:
        kind = reply.get("kind")
        named = isinstance(kind, str) and kind.isidentifier() and kind != "accepted" and len(kind) <= 40
        return Failure(str(kind) if named else "error", reply["error"], final=reply.get("final") is True)

    async def _end(self, *, gently: bool = False) -> None:
        process, self._process = self._process, None
        if process:
            await process.end(gently=gently)


def _is_error(reply: object) -> bool:
    return isinstance(reply, dict) and isinstance(reply.get("error"), str)
