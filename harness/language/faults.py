"""Decides, for every provider alike, what a failed call means: retry, fail the case, or stop the run."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from ..errors import Failure, Halt
from .messages import ApiError, Cause

LONGEST_WAIT_SECONDS = 900

_BY_STATUS: dict[int | None, Cause] = {
    **dict.fromkeys([401, 407], "credentials"),
    **dict.fromkeys([301, 302, 307, 308, 404, 405], "model"),
    402: "quota",
    413: "overflow",
    429: "rate_limit",
}
_STOPS = {
    "credentials": "the credentials were refused or are missing",
    "model": "the server does not have this model or address",
    "quota": "the account's quota or credit is used up",
}
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|request too large|token count.*exceeds", re.IGNORECASE
)
_OUTPUT_TOO_LONG = re.compile(r"max_(\w+_)?tokens\W*(is too large|\d+ > \d+)", re.IGNORECASE)


class Overflow(Failure):
    """The request was too large for the model."""

    def __init__(self, message: str) -> None:
        super().__init__("api_error", f"the request is too large for the model: {message}", final=True)


def judge(error: ApiError, said: str) -> Failure | Halt:
    """`said` is the provider's message, made safe to show."""
    cause = error.cause or _BY_STATUS.get(error.status)
    if not error.cause and error.status in (400, 422, 429) and _TOO_LONG.search(str(error)):
        cause = "overflow"
    wait = _wait_hint(error.headers) if error.wait is None else error.wait
    if error.status:
        said = f"HTTP {error.status}: {said}"
    if error.status in (400, 422) and _OUTPUT_TOO_LONG.search(str(error)):
        return Halt(f"the server refuses this max_output_tokens; set a lower one ({said})")
    if cause in _STOPS:
        return Halt(f"{_STOPS[cause]} ({said})")
    if wait and wait > LONGEST_WAIT_SECONDS:
        return Halt(f"the server asks for a pause of {wait / 60:,.0f} minutes ({said})")
    if cause == "overflow":
        return Overflow(said)
    if cause == "refusal":
        return Failure("refusal", said, final=True)
    if cause == "unreachable":
        return Failure(cause, f"the server cannot be reached ({said})", patience=5)
    if cause == "rate_limit":
        return Failure(cause, f"the rate limit is not lifting ({said})", wait=wait, patience=9)
    if error.status == 403:  # a barred account, or a gateway that dislikes one record
        return suspect(Failure("api_error", f"access was refused ({said})", final=True), 5)
    told = {"true": True, "false": False}.get(error.headers.get("x-should-retry", ""))
    if told or (told is None and (error.status in (408, 409) or (error.status or 0) >= 500)):
        return suspect(Failure("api_error", said, transient=True, wait=wait))
    return Failure("api_error", said, final=True)


def suspect(failure: Failure, suspicion: int = 1) -> Failure:
    failure.suspicion = suspicion
    return failure


def network_fault(error: BaseException) -> str | None:
    """`unsent` if no connection was made, so that nothing can be billed; `timeout`; or `None`."""
    import httpx2

    unsent = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, (*unsent, ConnectionRefusedError)):
            return "unsent"
        if isinstance(cause, httpx2.TimeoutException | TimeoutError):
            return "timeout"
        cause = cause.__cause__
    return None


def _wait_hint(headers: Mapping[str, str]) -> float | None:
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None
