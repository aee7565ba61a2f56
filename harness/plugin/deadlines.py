"""Calls a plugin's methods, plain or async, under a deadline."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from harness.errors import Failure, SafeFailure
from harness.plugin.attempt_context import CURRENT_ATTEMPT

T = TypeVar("T")

SECONDS_TO_CLEAN_UP = 6
"""After Ctrl-C: long enough to kill an outside program that ignores both the end of its input and SIGTERM."""


class PluginExit(Exception):
    """Replaces a `BaseException` from a plugin, such as `sys.exit()`, which must not end the run."""


class DeadlinePassed(SafeFailure):
    """A call gave no answer in time."""


class _DaemonThreadPool(ThreadPoolExecutor):
    """A pool that grows as needed, and whose threads do not delay the exit. So a call that hangs can be abandoned.

    It is the event loop's default executor, which must subclass `ThreadPoolExecutor`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._inboxes: list[SimpleQueue[Any]] = []
        """One for each thread."""
        self._idle_inboxes: list[SimpleQueue[Any]] = []

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        try:
            inbox = self._idle_inboxes.pop()
        except IndexError:
            inbox = SimpleQueue()
            self._inboxes.append(inbox)
            threading.Thread(target=self._serve, args=[inbox], daemon=True).start()
        inbox.put((future, partial(function, *arguments, **keywords)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End each thread once it is idle. It never waits."""
        for inbox in self._inboxes:
            inbox.put(None)

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        for future, function in iter(inbox.get, None):
            try:
                finish = partial(future.set_result, function())
            except BaseException as error:
                finish = partial(future.set_exception, error)
            self._idle_inboxes.append(inbox)
            finish()


async def call_plugin(function: Callable[..., Any], *arguments: object, timeout: float | None) -> Any:
    """Await an async function, or run a plain one on a thread. Raises `DeadlinePassed` after `timeout` seconds."""
    deadline = asyncio.timeout(timeout)
    attempt = CURRENT_ATTEMPT.get(None)
    if attempt:
        attempt.deadline = deadline
        attempt.timeout = timeout
    is_async = inspect.iscoroutinefunction(function)
    try:
        async with deadline:
            result = function(*arguments) if is_async else await _on_thread(function, arguments)
            if inspect.isawaitable(result):
                result = await result
    except TimeoutError:
        if not deadline.expired():  # the plugin's own
            raise
    except (Exception, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise PluginExit(type(error).__name__) from None
    else:
        # An async method that blocks cannot be interrupted, but its late answer is still refused.
        due = deadline.when() if is_async else None
        if due is None or asyncio.get_running_loop().time() <= due:
            return result
    raise DeadlinePassed("timeout", f"no answer within {timeout:g} seconds")


async def _on_thread(function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    """The exception is passed back as a value, because asyncio would replace some types, and lose their traceback."""

    def result_or_error() -> tuple[Any, BaseException | None]:
        try:
            return function(*arguments), None
        except StopIteration:  # it cannot pass through a coroutine
            return None, PluginExit("StopIteration")
        except BaseException as error:
            return None, error

    result, error = await asyncio.to_thread(result_or_error)
    if error:
        raise error
    return result


async def call_predict_many(predict_many: Callable[..., Any], cases: Sized, *, timeout: float | None) -> list[Any]:
    """Like `call_plugin`, and check that there is one answer for each case."""
    answers = await call_plugin(predict_many, cases, timeout=timeout)
    is_table = hasattr(answers, "columns")
    if is_table or isinstance(answers, str | bytes | dict | set) or not isinstance(answers, Iterable):
        raise Failure("invalid", f"predict_many must return a sequence, but gave {type(answers).__name__}")
    if isinstance(answers, Iterator):  # a generator does its work now
        answers = await call_plugin(list, answers, timeout=timeout)
    answers = list(answers)
    if len(answers) != len(cases):
        raise Failure("invalid", "predict_many must return one answer for each case")
    return answers


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on an event loop in its own thread, so that a notebook's loop and Ctrl-C both keep working."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreadPool())
    task = loop.create_task(work)
    finished: Future[None] = Future()

    def run_loop() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
                finished.set_result(None)  # before the loop closes, which waits for any task that a plugin left
        except BaseException as error:
            if not finished.done():
                finished.set_exception(error)

    threading.Thread(target=run_loop, daemon=True).start()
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
