"""Decides, for every provider alike, whose fault a failed call is.

The model's is a `Failure`, and the account's a `SafeStop`. The server's is a `Failure` with patience where no record
could cause it. Every other one is a `ServerFault`, which `stages/predict/server_faults.py` tests.
"""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from harness.errors import Failure, SafeFailure, SafeStop, ServerFault, Stopped
from harness.llm import rejections
from harness.llm.messages import ApiError, Cause

LONGEST_WAIT_SECONDS = 900
SERVER_FAULT_KINDS = ("api_error", "timeout")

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
    "account": "the provider refuses this account's requests",
}
_RAN_OUT_OF_TOKENS = re.compile(r"could not finish the message because max_tokens", re.IGNORECASE)


class Overflow(ServerFault):
    """The request was too large for the model, so the record is divided further."""

    advice = "lower max_input_tokens, max_images or max_output_tokens"

    def __init__(self, message: str, *, tokens: int | None = None, images: int | None = None) -> None:
        """`tokens` and `images` are the most that fit, if that is known."""
        super().__init__("api_error", f"the request is too large for the model: {message}", final=True)
        self.tokens = tokens
        self.images = images


def as_api_error(error: Exception, explain: Callable[[Exception], ApiError | None]) -> ApiError | None:
    """The error as a request that was not billed, if it is one. `explain` is the adapter's."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, Failure | Stopped):
        return None
    explained = explain(error)
    if explained is None and network_fault(error) == "unsent":
        return ApiError(str(error.__cause__ or error), cause="unreachable")
    return explained


def classify_error(error: ApiError, message: str) -> Failure | SafeStop:
    """What an error reply means. `message` is the provider's own, made safe to show."""
    cause = error.cause or _BY_STATUS.get(error.status)
    if cause == "refusal" and error.status and (error.status == 429 or error.status >= 500):  # its filter is down
        cause = _BY_STATUS.get(error.status)
    if not error.cause and rejections.is_too_large(error):
        cause = "overflow"
    wait = _wait_hint(error.headers) if error.wait is None else error.wait
    if error.status:
        message = f"HTTP {error.status}: {message}"
    if cause in _STOPS:
        return SafeStop(with_advice(f"{_STOPS[cause]} ({message})", error.advice))
    if wait and wait > LONGEST_WAIT_SECONDS:
        return SafeStop(f"the server asks for a pause of {wait / 60:,.0f} minutes ({message})")
    if cause == "overflow":
        return Overflow(message, tokens=rejections.window(error), images=rejections.image_limit(error))
    if cause == "refusal":
        return SafeFailure("refusal", message, final=True)
    if cause == "unreachable":
        return SafeFailure(cause, f"the server cannot be reached ({message})", patience=5)
    if cause == "rate_limit":
        return SafeFailure(cause, f"the rate limit is not lifting ({message})", wait=wait, patience=9)
    if _RAN_OUT_OF_TOKENS.search(str(error)):
        return SafeFailure("truncated", message)
    if error.status == 403:  # a barred account, or a gateway that dislikes one record
        message = f"access was refused ({message})"
    should_retry = {"true": True, "false": False}.get(error.headers.get("x-should-retry", ""))
    if should_retry is None:
        should_retry = error.status is None or error.status in (408, 409) or error.status >= 500
    fault = ServerFault("api_error", message, transient=should_retry, wait=wait, final=not should_retry)
    fault.advice = error.advice or rejections.advice(error)
    return fault


def is_the_servers(failure: Failure) -> bool:
    return isinstance(failure, ServerFault) or failure.patience > 0


def with_advice(reason: str, advice: str | None) -> str:
    return f"{reason}; {advice}" if advice else reason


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
