"""One model call: reused if it has been paid for; else reserved, journalled, sent and priced."""

import asyncio
import hashlib
import json
import time
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ..case import Case
from ..errors import Failure, Halt, Stopped
from ..ledger import Account, Charge
from ..privacy import describe, without_secrets
from ..protocol import fingerprint
from ..turn import TURN
from .batches import Size, measure
from .faults import judge, network_fault
from .messages import ApiError, Reply
from .prices import Rates
from .throttle import Throttle
from .workflow import Paid, Step

if TYPE_CHECKING:
    from .model import LanguageModel

HIDDEN_TOKENS = 1500
"""More than a provider adds to a request for its roles and the schema."""
_SHAPE_REQUESTS = {
    *("max_input_tokens", "max_images", "max_request_bytes", "repairs", "structured"),
    *("system", "prompt", "review_prompt", "synthesis_prompt"),
}
"""Options that act only through the request, which is in a call's key anyway."""


def most_input_tokens(size: Size) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    return size.text_bytes + size.image_tokens + HIDDEN_TOKENS


class Exchange:
    def __init__(self, model: "LanguageModel") -> None:
        self._model = model
        self._address = fingerprint([model.use, model.endpoint, model.options.model_dump(exclude=_SHAPE_REQUESTS)])
        self._throttle: Throttle | None = None
        self._rates_met: set[Rates] = set()

    async def call(self, case: Case, step: Step) -> Paid:
        turn = TURN.get(None)
        if turn is None or (account := turn.account) is None:
            raise RuntimeError("a language model is called only by the harness, which journals and caps its spend")
        body = step.request.to_json()
        digest = hashlib.sha256(body.encode()).hexdigest()[:32]
        # Two repairs, or two parts, can be the same request; their place in the workflow tells them apart.
        place = step.coverage["part"], step.coverage.get("repair", 0)
        key = fingerprint([self._address, digest, case.id, turn.repetition, place])
        charge = Charge(account.job, case.id, case.digest, turn.repetition)
        if found := account.ledger.reuse(key, charge):
            return Paid(*found)

        throttle = self._throttle = self._throttle or Throttle(account.concurrency)
        with turn.in_queue():
            ticket = await throttle.enter()
        ended: dict[str, Any] = {"outcome": None, "cost_usd": None}
        try:
            reserved = self._most(step)
            with turn.in_queue():
                await account.budget.reserve(reserved, account.check)
            call = account.ledger.open(key, charge, (digest, body), step.purpose, json.dumps(step.coverage), reserved)
            started = time.perf_counter()
            try:
                await self._send(case, step, account, ended)
            except asyncio.CancelledError:
                ended["outcome"] = "timeout" if turn.deadline and turn.deadline.expired() else None
                raise
            finally:
                if not self._model.paid:
                    ended["cost_usd"] = 0.0
                account.budget.settle(reserved, ended["cost_usd"])
                account.ledger.update([call], seconds=time.perf_counter() - started, **ended)
        finally:
            throttle.leave(ticket, answered="reply" in ended, rate_limited=ended["outcome"] == "rate_limit")
        if ended["outcome"] == "api_error":
            raise Failure("api_error", "the server's reply was no finished answer", transient=True)
        return Paid(call, ended["outcome"], ended["reply"])

    def _most(self, step: Step) -> float:
        """The reservation. A provider may route to a dearer model, so every rate met so far is tried."""
        if rates := self._model.rates():
            self._rates_met.add(rates)
        tokens = most_input_tokens(measure(step.request.parts, self._model.image_tokens))
        return max((rates.most(tokens, step.request.max_output_tokens) for rates in self._rates_met), default=0.0)

    async def _send(self, case: Case, step: Step, account: Account, ended: dict[str, Any]) -> None:
        """Send the request, and fill `ended` with the ledger's columns."""
        try:
            reply = await self._model.send(step.request)
        except Exception as error:
            verdict, billed = self._judge(error, case)
            outcome = verdict.kind if isinstance(verdict, Failure) else "stopped"
            ended |= {"outcome": outcome, "error": str(verdict), "cost_usd": None if billed else 0.0}
            if isinstance(verdict, Stopped):
                verdict = account.stopped = Halt(f"{self._model.use}: {verdict}")
            raise verdict from None
        ended |= self._received(reply)

    def _judge(self, error: Exception, case: Case) -> tuple[Failure | Stopped, bool]:
        """What the error means, and whether the call may have been billed."""
        if isinstance(error, Stopped):
            return Halt(describe(error, [case])), True
        if isinstance(error, Failure):
            return error.reworded(describe(error, [case])), True
        answer = error if isinstance(error, ApiError) else self._model.explain(error)
        fault = None if answer else network_fault(error)
        if fault == "unsent":
            answer = ApiError(str(error.__cause__ or error), cause="unreachable")
        if answer:
            return judge(answer, describe(Failure("said", str(answer)), [case])), False
        if fault == "timeout":
            return Failure("timeout", "the connection timed out", transient=True), True
        return Failure(
            "api_error", f"the reply was cut off or unreadable ({type(error).__name__})", transient=True
        ), True

    def _received(self, reply: Reply) -> dict[str, Any]:
        model = None
        if isinstance(reply.model, str) and reply.model.isprintable():  # a local server may name its weights' path
            model = (PurePosixPath(reply.model).name if reply.model.startswith("/") else reply.model)[:200]
        text = without_secrets(reply.text.encode(errors="replace").decode(), known_only=True)
        ended = {"outcome": reply.outcome, "reply": text, "model": model, "reusable": reply.outcome != "api_error"}
        if reply.usage:
            ended |= reply.usage._asdict()
            if rates := self._model.rates(model):
                self._rates_met.add(rates)
                ended |= rates.bill(reply.usage)
        return ended
