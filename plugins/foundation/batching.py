"""Gathers the prompts of the calls in flight, and has a thread complete them together."""

import asyncio
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .decoding import Completion, Prompt
    from .generation import Generator

GATHERING_SECONDS = 0.003


class Batcher:
    def __init__(self, generator: "Generator") -> None:
        self.generator = generator
        self._waiting: list[tuple[Prompt, asyncio.Future[Completion | None]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._stop = threading.Event()

    async def complete(self, prompt: "Prompt") -> "Completion | None":
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((prompt, reply))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        completion: Completion | None = await reply
        return completion

    def close(self) -> None:
        """The thread ends after the model's current step."""
        self._stop.set()

    async def _work(self) -> None:
        while self._waiting:
            count = 0
            while count < len(self._waiting):  # the cases that follow a batch arrive one by one
                count = len(self._waiting)
                await asyncio.sleep(GATHERING_SECONDS)
            prompts, replies = zip(*self._waiting, strict=True)
            self._waiting = []
            try:
                completions = await asyncio.to_thread(dict, self.generator.complete(prompts, self._stop))
            except Exception as error:
                for reply in replies:
                    if not reply.done():
                        reply.set_exception(error)
            else:
                for position, reply in enumerate(replies):
                    if not reply.done():
                        reply.set_result(completions.get(position))
