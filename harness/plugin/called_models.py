"""How a predictor names the language models that it calls, and reaches them through the engine."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, model_serializer

from harness.config.plugin_specs import ModelSpec
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.plugin.api_use import ApiUse, PendingCase, Tariff
from harness.plugin.case import Case, Image

Turn = str | Sequence[str | Image]
_ESTIMATED = ("calls", "input_tokens", "max_output_tokens", "low_usd", "high_usd")


class ModelChoice(ModelSpec):
    """The type of an option that names a language model, as a study's `model` would."""

    @model_serializer
    def _as_label(self) -> str:
        """The model's own identity stands for the rest, so that a corrected price changes no prediction."""
        return self.label


def names_models(annotation: object) -> bool:
    return annotation is ModelChoice or any(map(names_models, get_args(annotation)))


def chosen_models(options: BaseModel, folder: Path, where: str) -> list[ModelSpec]:
    """The language models among a predictor's options. Their paths are read against `folder`."""
    specs: dict[str, ModelSpec] = {}
    for name, field in type(options).model_fields.items():
        for value in _each(getattr(options, name)) if names_models(field.annotation) else ():
            choice = validate(ModelChoice, value, f"{where}: {name}")
            spec = ModelSpec(use=choice.use, name=choice.name, relative_to=folder, **choice.options)
            if specs.setdefault(spec.label, spec) != spec:
                raise InputError(f"{where}: two of its models are named {spec.label!r}; give one its own name")
    return list(specs.values())


def _each(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple):
        yield from value
    elif value is not None:
        yield value


class Question(NamedTuple):
    case: Case
    model: str
    """The label of one of the predictor's models."""
    turns: Sequence[Turn] | None = None
    """With `None`, the model answers the task as it would alone."""
    system: str | None = None
    schema: Mapping[str, Any] | None = None


class Broker:
    """Makes a predictor's model calls, and books its own spend. Both happen on the job's event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    async def answer(self, question: Question) -> Any:
        raise NotImplementedError

    def book(self, case: Case, usd: float) -> None:
        raise NotImplementedError

    def ask(self, case: Case, model: object, *more: Any) -> Any:
        """The answer on a plain thread; on an event loop, something to await."""
        return self._on_own_loop(self.answer(Question(case, ModelChoice.model_validate(model).label, *more)))

    def spend(self, case: Case, usd: object) -> None:
        if isinstance(usd, bool) or not isinstance(usd, Real) or not 0 <= float(usd) < math.inf:
            raise ValueError("a spend must be a number of dollars, and not negative")

        async def book() -> None:
            self.book(case, float(usd))

        if _running_loop() is self._loop:
            self.book(case, float(usd))
        else:
            asyncio.run_coroutine_threadsafe(book(), self._loop).result()

    def _on_own_loop(self, work: Coroutine[Any, Any, Any]) -> Any:
        here = _running_loop()
        if here is self._loop:
            return work
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        return asyncio.wrap_future(future) if here else future.result()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


CURRENT_BROKER: ContextVar[Broker] = ContextVar("broker")


def current_broker() -> Broker:
    broker = CURRENT_BROKER.get(None)
    if broker is None:
        raise RuntimeError("ask, consult and spend work only in a run, on the thread on which the harness calls")
    return broker


class IndirectUse(ApiUse):
    """For a predictor that calls language models through the harness, or spends money of its own."""

    needs_coordinator = True

    def __init__(self, called: Sequence[ApiUse], max_usd_per_case: float) -> None:
        self._called = called
        self._max_usd_per_case = max_usd_per_case

    @property
    def endpoints(self) -> list[str]:
        return [endpoint for use in self._called for endpoint in use.endpoints]

    @property
    def paid(self) -> bool:
        return self._max_usd_per_case > 0 or any(use.paid for use in self._called)

    @property
    def asks_by_horizon(self) -> bool:
        return any(use.asks_by_horizon for use in self._called)

    @property
    def example_count(self) -> int:
        return max((use.example_count for use in self._called), default=0)

    @property
    def insists_on_boundaries(self) -> bool:
        return any(use.insists_on_boundaries for use in self._called)

    def tariffs(self) -> list[Tariff]:
        return [tariff for use in self._called for tariff in use.tariffs()]

    def estimate(self, pending: Callable[[], Iterable[PendingCase]]) -> dict[str, Any]:
        """As if each of its models answered each case once. How often it really asks is not known beforehand."""
        cases = list(pending())
        repetitions = sum(case.repetitions for case in cases)
        estimates = [use.estimate(lambda: cases) for use in self._called]
        totals = {name: sum(estimate[name] for estimate in estimates) for name in _ESTIMATED}
        totals["high_usd"] += repetitions * self._max_usd_per_case
        return {"pending": repetitions, "paid": self.paid, "may_call_more": bool(self._called), **totals}

    def check_access(self) -> None:
        for use in self._called:
            use.check_access()
