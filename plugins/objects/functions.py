"""A function of one case as a predictor."""

import inspect
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import harness

from ..answers import AS_ANSWER, AnswerName


class Function(harness.Predictor):
    answers_version = 1
    kinds = ("time_to_event", "class", "ordinal")
    function: ClassVar[Callable[..., Any]]

    class Options(harness.Predictor.Options):
        answer: AnswerName = "days"
        """What a plain number from it means."""

    @classmethod
    def needs_horizon(cls, options: Options) -> bool:
        return options.answer == "risk"

    def _marked(self, answer: Any) -> Any:
        is_plain = isinstance(answer, Real) and not isinstance(answer, bool) and not self.task.classes
        return AS_ANSWER[self.options.answer](answer) if is_plain else answer


class PlainFunction(Function):
    def predict(self, case: harness.Case) -> Any:
        return self._marked(type(self).function(case))


class AsyncFunction(Function):
    async def predict(self, case: harness.Case) -> Any:
        return self._marked(await type(self).function(case))


def function_predictor(function: Callable[..., Any]) -> type[harness.Predictor]:
    base = AsyncFunction if inspect.iscoroutinefunction(function) else PlainFunction
    return type(base.__name__, (base,), {"function": staticmethod(function)})
