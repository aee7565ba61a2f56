"""Decides, for every provider alike, what a failed call means: retry, fail the case, or stop the run."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from harness.errors import Failure, SafeStop
from harness.llm.messages import ApiError, Cause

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


def classify_error(error: ApiError, message: str) -> Failure | SafeStop:
    """What an error reply means. `message` is the provider's own, made safe to show."""
    cause = error.cause or _BY_STATUS.get(error.status)
    if not error.cause and error.status in (400, 422, 429) and _TOO_LONG.search(str(error)):
        cause = "overflow"
    wait = _wait_hint(error.headers) if error.wait is None else error.wait
    if error.status:
        message = f"HTTP {error.status}: {message}"
    if error.status in (400, 422) and _OUTPUT_TOO_LONG.search(str(error)):
        return SafeStop(f"the server refuses this max_output_tokens; set a lower one ({message})")
    if cause in _STOPS:
        return SafeStop(f"{_STOPS[cause]} ({message})")
    if wait and wait > LONGEST_WAIT_SECONDS:
        return SafeStop(f"the server asks for a pause of {wait / 60:,.0f} minutes ({message})")
    if cause == "overflow":
        return Overflow(message)
    if cause == "refusal":
        return Failure("refusal", message, final=True)
    if cause == "unreachable":
        return Failure(cause, f"the server cannot be reached ({message})", patience=5)
    if cause == "rate_limit":
        return Failure(cause, f"the rate limit is not lifting ({message})", wait=wait, patience=9)
    if error.status == 403:  # a barred account, or a gateway that dislikes one record
        return possible_outage(Failure("api_error", f"access was refused ({message})", final=True), 5)
    server_says_retry = {"true": True, "false": False}.get(error.headers.get("x-should-retry", ""))
    if server_says_retry or (server_says_retry is None and (error.status in (408, 409) or (error.status or 0) >= 500)):
        return possible_outage(Failure("api_error", message, transient=True, wait=wait))
    return Failure("api_error", message, final=True)


def possible_outage(failure: Failure, outage_weight: int = 1) -> Failure:
    """Mark a failure as one that an outage of the server could explain."""
    failure.outage_weight = outage_weight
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
            seconds = read()
            if math.isfinite(seconds):
                return max(seconds, 0.0)
    return None
