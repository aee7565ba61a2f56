"""Reaches the provider of a batch, whatever has become of its model in the study."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_jsonable_python

from harness.api_keys import without_secrets
from harness.config.plugin_specs import ModelSpec
from harness.errors import Failure, InputError, SafeStop, ServerFault, Stopped
from harness.hashing import fingerprint
from harness.llm.adapter import Adapter
from harness.llm.batch_api import BatchApi
from harness.llm.faults import as_api_error, classify_error
from harness.outcomes.labels import DEFAULT_KIND
from harness.plugin.error_messages import describe_error
from harness.plugin.models import resolve_predictor
from harness.plugin.predictor import JobContext
from harness.plugin.registry import Registry

QUERY_SECONDS = 300
TRANSFER_SECONDS = 3600
"""The time allowed for a question about a batch, and for sending or fetching one."""
_ONLY_FOR_REQUESTS = Adapter.Options.model_fields.keys() - {"base_url", "api_key_env", "price"}


def saved_model(model: Adapter) -> str:
    """`Batch.model`. Entries that differ only in their prompts have the same, and so share batches."""
    names = sorted(model.options.model_fields_set - _ONLY_FOR_REQUESTS)
    options = to_jsonable_python({name: getattr(model.options, name) for name in names})
    return without_secrets(json.dumps({"use": model.use, **options}), known_only=True)


class Connection(NamedTuple):
    model: Adapter
    api: BatchApi

    def key_hash(self, token: str) -> str:
        return fingerprint([token, self.model.key(required=False)])[:8]

    def status_of(self, error: Exception) -> int | None:
        answer = as_api_error(error, self.model.explain)
        return answer.status if answer else None

    def fault(self, error: Exception, private: Sequence[str] = ()) -> Failure | Stopped:
        """What the error means, in words without any of the `private` texts."""
        if isinstance(error, ServerFault | Stopped):
            return error
        answer = as_api_error(error, self.model.explain)
        if answer is None:
            return ServerFault("api_error", f"no whole reply came ({type(error).__name__})", transient=True)
        return classify_error(answer, describe_error(Failure("said", " ".join(str(answer).split())), [], private))


class Connections:
    def __init__(self, registry: Registry, stack: AsyncExitStack) -> None:
        self._registry = registry
        self._stack = stack
        self._open: dict[str, Connection] = {}

    def to(self, saved: str, asked: str) -> Connection:
        if saved not in self._open:
            self._open[saved] = self._connect(saved, asked)
        return self._open[saved]

    def _connect(self, saved: str, asked: str) -> Connection:
        spec = ModelSpec(relative_to=Path(), **json.loads(saved))
        try:
            resolved = resolve_predictor(spec, DEFAULT_KIND, self._registry)
        except InputError as error:
            raise SafeStop(str(error)) from None
        model = resolved.predictor.for_job(resolved.options, JobContext(spec.use))
        assert isinstance(model, Adapter)
        if model.asked != asked:
            raise SafeStop("the environment named another address for this model when the batch was submitted")
        model.open_job()
        self._stack.push_async_callback(model.close_job)
        return Connection(model, model.batch_api())

    async def check(self, model: Adapter) -> None:
        """Refuse a server without the batch API. Any other fault will be met again, and reported, by a call."""
        connection = self.to(saved_model(model), model.asked)
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                await connection.api.check()
        except Exception as error:
            status = connection.status_of(error)
            if status in (404, 405, 501):
                server = model.address or model.default_endpoint
                raise InputError(f"{model.use}: {server} has no batch API (HTTP {status}); remove batch") from None


@asynccontextmanager
async def connecting(registry: Registry) -> AsyncIterator[Connections]:
    async with AsyncExitStack() as stack:
        yield Connections(registry, stack)
