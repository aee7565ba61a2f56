"""One model call: reused if it has been paid for; else reserved, journalled, sent and priced."""

import asyncio
import hashlib
import json
import time
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ..case import Case
from ..clock import MachineClock
from ..code_hash import code_hash
from ..errors import Failure, Halt, Stopped
from ..image import Image
from ..ledger import Account, Charge
from ..privacy import describe, without_secrets
from ..protocol import fingerprint
from ..turn import TURN
from .batches import Size, measure
from .faults import judge, network_fault, suspect
from .messages import ApiError, Reply
from .throttle import Throttle
from .workflow import Paid, Step

if TYPE_CHECKING:
    from .model import LanguageModel

HIDDEN_TOKENS = 1500
"""More than a provider adds to a request for its roles and the schema."""
MAX_CACHE_MISSES = 3
"""After this many repetitions in a row have found the cache expired, no more is paid for writing it."""
_SHAPE_REQUESTS = {
    *("max_input_tokens", "max_images", "max_request_bytes", "repairs", "structured"),
    *("system", "prompt", "review_prompt", "synthesis_prompt"),
}
"""Options that act only through the request, which is in a call's key anyway."""


def most_input_tokens(size: Size) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    return size.text_bytes + size.image_tokens + HIDDEN_TOKENS


class Exchange:
    def __init__(self, model: "LanguageModel", account: Account) -> None:
        self._model, self._account = model, account
        adapter = vars(type(model)).get("wire_version") or code_hash(type(model))
        self._address = fingerprint([model.asked, adapter, model.options.model_dump(exclude=_SHAPE_REQUESTS)])
        self._names_met: set[str | None] = {None, model.alias, *(known := account.ledger.models_replied(model.asked))}
        # An alias may stand for a dearer model, and only a reply can tell.
        self._throttle = Throttle(account.concurrency, alone_at_first=bool(model.alias) and not known)
        self._clock = MachineClock()
        self._cache_misses = 0

    async def call(self, case: Case, step: Step) -> Paid:
        turn, account = TURN.get(), self._account
        body = step.request.to_json()
        digest = hashlib.sha256(body.encode()).hexdigest()[:32]
        # Two repairs, or two parts, can be the same request; their place in the workflow tells them apart.
        place = step.coverage["part"], step.coverage.get("repair", 0)
        key = fingerprint([self._address, digest, case.id, turn.repetition, place])
        charge = Charge(account.job, case.id, case.digest, turn.repetition)
        if found := account.ledger.reuse(key, charge):
            return Paid(*found)
        if not all(part.file.is_file() for part in step.request.parts if isinstance(part, Image)):
            raise Halt("images are missing from the run folder's evidence; run 'harness prepare' again")
        if self._cache_misses >= MAX_CACHE_MISSES:
            step = replace(step, request=replace(step.request, cache=False))

        with turn.in_queue():
            ticket = await self._throttle.enter()
        ended: dict[str, Any] = {"outcome": None, "cost_usd": None}
        try:
            reserved = self._most(step)
            with turn.in_queue():
                await account.budget.reserve(reserved, account.check)
            about = {"key": key, "asked": self._model.asked, "request": digest, "purpose": step.purpose}
            call = account.ledger.open(charge, body, **about, coverage=json.dumps(step.coverage), reserved_usd=reserved)
            turn.restart_deadline()
            started, share = time.perf_counter(), self._clock.tick(1)
            try:
                await self._send(case, step, ended)
            except asyncio.CancelledError:
                ended["outcome"] = "timeout" if turn.deadline and turn.deadline.expired() else None
                raise
            finally:
                ended |= {"seconds": time.perf_counter() - started, "machine_seconds": self._clock.tick(-1) - share}
                if not self._model.paid:
                    ended["cost_usd"] = 0.0
                account.budget.settle(reserved, ended["cost_usd"])
                account.ledger.update([call], **ended)
        finally:
            answered, rate_limited = bool(ended.get("reusable")), ended["outcome"] == "rate_limit"
            self._throttle.leave(ticket, answered=answered, rate_limited=rate_limited)
        if not answered:
            raise suspect(Failure("api_error", "the server's reply was no finished answer", transient=True))
        account.replies += 1
        if turn.repetition > 1 and step.request.cache and ended.get("cache_write_tokens") is not None:
            expired = ended["cache_write_tokens"] > ended["cache_read_tokens"]
            self._cache_misses = self._cache_misses + 1 if expired else 0
        return Paid(call, ended["outcome"], ended["reply"])

    def _most(self, step: Step) -> float:
        """The reservation. A provider may route to a dearer model, so each that has replied is tried."""
        tokens = most_input_tokens(measure(step.request.parts, self._model.image_tokens))
        met = filter(None, map(self._model.rates, self._names_met))
        return max((rates.most(tokens, step.request.max_output_tokens) for rates in met), default=0.0)

    async def _send(self, case: Case, step: Step, ended: dict[str, Any]) -> None:
        """Send the request, and fill `ended` with the ledger's columns."""
        try:
            reply = await self._model.send(step.request)
        except Exception as error:
            verdict, billed = self._judge(error, case)
            outcome = verdict.kind if isinstance(verdict, Failure) else "stopped"
            ended |= {"outcome": outcome, "error": str(verdict), "cost_usd": None if billed else 0.0}
            if isinstance(verdict, Stopped):
                verdict = self._account.stopped = Halt(f"{self._model.use}: {verdict}")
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
        unreadable = f"the reply was cut off or unreadable ({type(error).__name__})"
        return suspect(Failure("api_error", unreadable, transient=True)), True

    def _received(self, reply: Reply) -> dict[str, Any]:
        model = None
        if isinstance(reply.model, str) and reply.model.isprintable():  # a local server may name its weights' path
            model = (PurePosixPath(reply.model).name if reply.model.startswith("/") else reply.model)[:200]
        self._names_met.add(model)
        text = without_secrets(reply.text.encode(errors="replace").decode(), known_only=True)
        ended = {"outcome": reply.outcome, "reply": text, "model": model, "reusable": reply.outcome != "api_error"}
        if reply.usage:
            ended |= reply.usage._asdict()
            if rates := self._model.rates(model):
                ended |= rates.bill(reply.usage)
        return ended
