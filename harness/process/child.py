"""A child process that answers each line of JSON with another, and is ended together with all that it started."""

import asyncio
import json
import os
import secrets
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from harness.errors import Failure, SetupError

MAX_LINE_MEGABYTES = 256
GRACE_SECONDS = 1.5
"""How long to wait for an exit, before a stronger signal. Twice this is under `SECONDS_TO_CLEAN_UP`."""
_MARK = "HARNESS_PROCESS"


class ChildProcess:
    def __init__(self, child: asyncio.subprocess.Process, mark: str) -> None:
        self._child = child
        self._mark = mark
        self._stderr_tail = b""
        self._reading_stderr = asyncio.create_task(self._read_stderr())

    @classmethod
    async def start(cls, arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Self:
        mark = secrets.token_hex(16)
        pipe = asyncio.subprocess.PIPE
        try:
            child = await asyncio.create_subprocess_exec(
                *arguments,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=folder,
                env={**environment, _MARK: mark},
                start_new_session=True,
                limit=MAX_LINE_MEGABYTES << 20,
            )
        except OSError as error:
            raise SetupError(f"the program {arguments[0]} cannot be started: {error.strerror}") from None
        return cls(child, mark)

    async def ask(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """The reply. After a `Failure` or a cancellation the process is of no further use, and must be ended."""
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(json.dumps(message, allow_nan=False, ensure_ascii=False).encode() + b"\n")
        reading = asyncio.create_task(self._child.stdout.readline())
        alive = True
        try:
            while alive and not reading.done():  # its children may hold the pipe open after it has died
                alive = self._child.returncode is None
                await asyncio.wait([reading], timeout=0.2)
            line = reading.result() if reading.done() else b""
        except ValueError:
            raise Failure("invalid", f"the reply is longer than {MAX_LINE_MEGABYTES} MB") from None
        finally:
            reading.cancel()
        if not line:
            await self.end(gently=True)
            raise Failure("crash", f"the program ended with status {self._child.returncode}: {self._error_line()}")
        with suppress(ValueError, RecursionError):
            reply = json.loads(line)
            if isinstance(reply, dict):
                return reply
        raise Failure("invalid", "the program wrote a line that is no JSON object; send other output to stderr")

    async def end(self, *, gently: bool = False) -> None:
        """Close its input, then ask its process group to stop, as a container's client needs, then kill all."""
        assert self._child.stdin
        try:
            self._child.stdin.close()
            if gently:
                await self._wait_for_exit()
            self._signal_group(signal.SIGTERM)
            await self._wait_for_exit()
        finally:
            self._signal_group(signal.SIGKILL)
            self._kill_strays()
        await asyncio.wait([self._reading_stderr], timeout=GRACE_SECONDS)
        await self._wait_for_exit()
        await self._discard_output()

    async def _discard_output(self) -> None:
        """Unread output would keep the pipes open."""
        assert self._child.stdout
        with suppress(TimeoutError, RuntimeError):  # RuntimeError: a cancelled read has not ended yet
            async with asyncio.timeout(GRACE_SECONDS):
                while await self._child.stdout.read(1 << 16):
                    pass

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while self._child.returncode is None:  # `wait` would also wait for every holder of the pipes
                    await asyncio.sleep(0.005)

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    def _kill_strays(self) -> None:
        """Descendants that left the process group still carry its mark in their environment."""
        for environment in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"{_MARK}={self._mark}".encode() in (environment / "environ").read_bytes():
                    os.kill(int(environment.name), signal.SIGKILL)

    async def _read_stderr(self) -> None:
        assert self._child.stderr
        while chunk := await self._child.stderr.read(1 << 16):
            self._stderr_tail = (self._stderr_tail + chunk)[-4000:]

    def _error_line(self) -> str:
        """The last line on stderr that names an error, else the last of all."""
        lines = [line.strip() for line in self._stderr_tail.decode(errors="replace").splitlines() if line.strip()]
        return ([line for line in lines if "error" in line.lower()] or lines or ["it gave no message"])[-1]
