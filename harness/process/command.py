"""The base class of predictors that run as another program. docs/reference/command-protocol.md has the protocol."""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import Field

from harness.errors import Failure, SafeFailure, SetupError
from harness.inputs import settings
from harness.inputs.settings import paths_in
from harness.outcomes.labels import ALL_KINDS
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.plugin.case import Case, Cases
from harness.plugin.predictor import JobContext, Predictor
from harness.plugin.source_hash import with_imports
from harness.process.case_files import write_cases, write_labels
from harness.process.child import ChildProcess
from harness.process.questions import answer_questions, book_spend
from harness.process.sandbox import Sandbox, installation
from harness.store.folder import RunFolder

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

    kinds: ClassVar[tuple[str, ...]] = ALL_KINDS
    learns: ClassVar[bool] = False
    """Whether the program gets a fit step."""

    _job: JobContext
    _sandbox: Sandbox | None = None
    _process: ChildProcess | None = None
    _learnt: Mapping[str, Any] = {}
    _scratch: ExitStack | None = None

    @classmethod
    def for_job(cls, options: object, job: JobContext, sandbox: Sandbox | None = None) -> Self:
        """With a `sandbox`, the program runs inside it."""
        command = super().for_job(options, job)
        command._job = job
        command._sandbox = sandbox
        return command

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
        message = self._step_message("fit", cases)
        self._send_labels(cases, labels, Path(message["folder"]))
        await self._ask_and_remember(message, self._job.fit_timeout)

    async def predict_many(self, cases: Cases) -> list[Any]:
        return await self._ask_for_answers(cases)

    async def _ask_for_answers(self, cases: Cases, **more: object) -> list[Any]:
        """The attempt's clock is paused while another attempt uses the program, and while the program restarts."""
        await self.start()
        attempt = CURRENT_ATTEMPT.get(None)
        waiting = attempt.waiting if attempt else nullcontext
        with waiting():
            await self._lock.acquire()
        try:
            with waiting():
                await self._ensure_running()
            message = self._step_message("predict", cases) | {"repetition": self.repetition, **more}
            answers = (await self._ask(message))["answers"]
        finally:
            self._lock.release()
        return [self._answer_or_failure(answers, case) for case in cases]

    def _answer_or_failure(self, answers: dict[str, Any], case: Case) -> Any:
        """A case that failed is returned as its `Failure`, so that it does not take its batch with it."""
        try:
            if case.id not in answers:
                raise Failure("invalid", "the reply has no answer for this case")
            if _is_error(answers[case.id]):
                raise self._error_of(answers[case.id])
            return self.receive(answers[case.id])
        except Failure as failure:
            return failure

    def _step_message(self, step: str, cases: Cases) -> dict[str, Any]:
        self._cases |= {case.id: case for case in cases}
        folder = self._inbox / step
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        own = self.send(cases, folder) or {}
        return {"step": step, "folder": str(folder), "cases": [case.id for case in cases], **own}

    def _send_labels(self, cases: Cases, labels: pl.DataFrame, folder: Path) -> None:
        write_labels(cases, labels, folder)

    def _start_message(self) -> dict[str, Any]:
        task = asdict(self.task)
        start = {"step": "start", "protocol": PROTOCOL, "state": str(self._state), "task": task.pop("name")}
        return start | task | {"seed": self.seed, "options": dict(self.settings())}

    async def open_job(self) -> None:
        await self.start()

    async def start(self) -> None:
        """Start the program and give it the start step, unless that has been done. The engine calls it first of all."""
        if self._scratch:
            return
        self._scratch = ExitStack()
        home = self._job.run_folder or Path(self._scratch.enter_context(TemporaryDirectory()))
        scratch = self._scratch.enter_context(RunFolder(home).scratch())
        self._inbox = scratch / "in"
        self._state = scratch / "state"
        self._inbox.mkdir()
        self._state.mkdir()
        self._lock = asyncio.Lock()
        self._cases: dict[str, Case] = {}
        self._replayed = [(self._start_message(), self._job.timeout)]
        await self._ensure_running()

    async def close_job(self) -> None:
        await self._end(gently=True)
        if self._scratch:
            self._scratch.close()
            self._scratch = None

    async def _ensure_running(self) -> None:
        """Start the program if it is not running, and replay the steps that it had already been given."""
        if self._process:
            return
        arguments = list(map(str, self.arguments()))
        environment = dict(os.environ)
        folder = self.options.folder
        if not folder.is_dir():
            raise SetupError(f"its working folder {folder} does not exist")
        program = shutil.which(folder / arguments[0] if os.sep in arguments[0] else arguments[0])
        if not program:
            raise SetupError(f"the program {arguments[0]} was not found, or may not be run")
        if self._sandbox:
            arguments = self._isolated(self._sandbox, Path(program), arguments)
            environment = self._sandbox.environment(environment)
        self._process = await ChildProcess.start(arguments, folder, environment | dict(self.environment()))
        charged = dict(self._charged_seconds)
        for message, timeout in self._replayed:
            await self._ask_in_time(message, timeout)
        self._charged_seconds = charged

    def _isolated(self, sandbox: Sandbox, program: Path, arguments: list[str]) -> list[str]:
        named = filter(os.path.isfile, (self.options.folder / word for word in arguments))
        own = [*self.needs(), *self.reads(self.use, self.options), *paths_in(self.options.model_dump()), *named]
        wanted = [*installation(program), *(file for path in own for file in with_imports(path))]
        if self.cache:
            self.cache.mkdir(parents=True, exist_ok=True)
        given = filter(None, [self._inbox, self._job.images_folder])
        writable = filter(None, [self._state, self.cache])
        return sandbox.prefix(wanted, given, writable, self.options.folder) + arguments

    async def _ask_and_remember(self, message: dict[str, Any], timeout: float | None) -> None:
        """A step that is repeated whenever the program is started again."""
        await self._ask_in_time(message, timeout)
        self._replayed.append((message, timeout))

    async def _ask_in_time(self, message: dict[str, Any], timeout: float | None) -> None:
        try:
            async with asyncio.timeout(timeout):
                await self._ask(message)
        except TimeoutError:
            cause = f"no reply to the {message['step']} step within {timeout:g} seconds; is the output flushed?"
            raise SafeFailure("timeout", cause) from None
        except Exception:
            await self._end()
            raise

    async def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        assert self._process
        try:
            reply = await self._process.ask(message)
            cases = {id: self._cases[id] for id in message.get("cases", ())}
            book_spend(reply, cases)
            while "ask" in reply:
                reply = await self._process.ask(await answer_questions(reply["ask"], cases))
                book_spend(reply, cases)
            if message["step"] == "predict" and not _is_error(reply):
                answers = reply.get("answers")
                if not isinstance(answers, dict) or not answers.keys() <= set(message["cases"]):
                    raise Failure("invalid", "the reply must have answers by the ids of the cases that were sent")
        except BaseException:
            await self._end()
            raise
        if _is_error(reply):
            raise self._error_of(reply)
        self._note_reply(reply)
        return reply

    def _note_reply(self, reply: dict[str, Any]) -> None:
        learnt = reply.get("learnt")
        if isinstance(learnt, dict):
            self._learnt = {**self._learnt, **learnt}

    def _error_of(self, reply: dict[str, Any]) -> Exception:
        kind = reply.get("kind")
        named = isinstance(kind, str) and kind.isidentifier() and kind != "accepted" and len(kind) <= 40
        return Failure(str(kind) if named else "error", reply["error"], final=reply.get("final") is True)

    async def _end(self, *, gently: bool = False) -> None:
        process = self._process
        self._process = None
        if process:
            await process.end(gently=gently)


def _is_error(reply: object) -> bool:
    return isinstance(reply, dict) and isinstance(reply.get("error"), str)
