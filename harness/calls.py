"""Calls a plugin's methods, plain or async, under a deadline and on the clock."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from .errors import Failure
from .turn import TURN

T = TypeVar("T")

SECONDS_TO_CLEAN_UP = 6
"""After Ctrl-C: long enough to kill an outside program that ignores both the end of its input and SIGTERM."""


class PluginExit(Exception):
    """Stands for a `BaseException` from a plugin, such as `sys.exit()`, which must not end the run."""


class OwnFailure(Failure):
    """A failure in the engine's own words. They hold no patient text, so blanking would only garble them."""


class Overdue(OwnFailure):
    """A call has passed its deadline."""


class Caller:
    """Runs plain functions on daemon threads, so that one that hangs can be abandoned."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Any]] = []
        self._all: list[SimpleQueue[Any]] = []

    async def call(self, function: Callable[..., Any], *arguments: object, timeout: float | None) -> Any:
        deadline = asyncio.timeout(timeout)
        if turn := TURN.get(None):
            turn.deadline, turn.timeout = deadline, timeout
        try:
            async with deadline:
                if inspect.iscoroutinefunction(function):
                    result = function(*arguments)
                else:
                    result, error = await self._on_thread(function, arguments)
                    if error:
                        raise error
                if inspect.isawaitable(result):
                    result = await result
        except TimeoutError:
            if not deadline.expired():
                raise
        except BaseException as error:
            if isinstance(error, Exception | GeneratorExit) or ((task := asyncio.current_task()) and task.cancelling()):
                raise
            raise PluginExit(type(error).__name__) from None
        else:
            # An async method that blocks cannot be interrupted, but its late answer is still refused.
            due = deadline.when() if inspect.iscoroutinefunction(function) else None
            if due is None or asyncio.get_running_loop().time() <= due:
                return result
        raise Overdue("timeout", f"no answer within {timeout:g} seconds")

    async def call_many(self, function: Callable[..., Any], cases: Sized, *, timeout: float | None) -> list[Any]:
        answers = await self.call(function, cases, timeout=timeout)
        if (
            isinstance(answers, str | bytes | dict | set)
            or hasattr(answers, "columns")
            or not isinstance(answers, Iterable)
        ):
            raise Failure("invalid", f"predict_many must return a sequence, but gave {type(answers).__name__}")
        if isinstance(answers, Iterator):  # a generator does its work now
            answers = await self.call(list, answers, timeout=timeout)
        if len(answers := list(answers)) != len(cases):
            raise Failure("invalid", "predict_many must return one answer for each case")
        return answers

    def _on_thread(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> asyncio.Future[Any]:
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            self._all.append(inbox)
            threading.Thread(target=self._serve, args=[inbox], daemon=True).start()
        future = asyncio.get_running_loop().create_future()
        inbox.put((future, contextvars.copy_context(), function, arguments))
        return future

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        while work := inbox.get():
            future, context, function, arguments = work
            outcome: tuple[Any, BaseException | None]
            try:
                outcome = context.run(function, *arguments), None
            except StopIteration:  # it cannot pass through a coroutine
                outcome = None, PluginExit("StopIteration")
            except BaseException as error:
                outcome = None, error
            with suppress(RuntimeError):  # abandoned, and the loop has closed since
                future.get_loop().call_soon_threadsafe(self._deliver, inbox, future, outcome)

    def _deliver(self, inbox: SimpleQueue[Any], future: asyncio.Future[Any], outcome: object) -> None:
        self._idle.append(inbox)
        if not future.done():
            future.set_result(outcome)

    def close(self) -> None:
        for inbox in self._all:
            inbox.put(None)


class _DaemonThreads(ThreadPoolExecutor):
    """For a plugin's `asyncio.to_thread`: a call that hangs holds up neither other cases nor the exit."""

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on an event loop in its own thread, so that a notebook's loop and Ctrl-C both keep working."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())
    task = loop.create_task(work)
    finished: Future[None] = Future()

    def serve() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
                finished.set_result(None)  # before the loop closes, which waits for any task that a plugin left
        except BaseException as error:
            if not finished.done():
                finished.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    try:
        while not wait([finished], timeout=0.1).done:
            pass  # polars' signal handler restarts an endless wait, which would swallow Ctrl-C
        finished.result()
    except KeyboardInterrupt:
        with suppress(RuntimeError, TimeoutError):
            loop.call_soon_threadsafe(task.cancel)
            finished.result(timeout=SECONDS_TO_CLEAN_UP)
        raise
    return task.result()
