"""The base class of language models, which joins a provider's adapter to the engine."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from harness.errors import InputError, SafeStop
from harness.llm.adapter import Adapter
from harness.llm.call_keys import names_in_ledger
from harness.llm.conversation import Conversation
from harness.llm.cost_estimate import estimate_cost
from harness.llm.prices import given_rates
from harness.llm.prompts import AFTER_EXAMPLES, EXAMPLES, compose
from harness.llm.question import RISK, TaskQuestion, answers_asked
from harness.llm.session import Session
from harness.plugin.api_use import BATCH_BILLING, ApiUse, PendingCase, Tariff, Usage
from harness.plugin.case import Case
from harness.plugin.deadlines import run_to_end
from harness.plugin.error_messages import describe_error
from harness.plugin.predictor import Brief, JobContext
from harness.store.budget import CURRENT_ACCOUNT
from harness.store.ledger import JournalFault

_PASSED_ON = re.compile(r":(.+-)?cloud$", re.IGNORECASE)
"""The tag of a model that a local server, such as Ollama, runs on its maker's computers."""


class LanguageModel(Adapter):
    """A model behind an API. A subclass translates a request, a reply and an error; the rest is done here.

    Register it as `vendor/*`, and define `send` or its steps. Define `explain` unless they raise `ApiError`.
    """

    @classmethod
    def api_use(cls, use: str, options: Any, task: Brief = Adapter.task) -> ApiUse:
        model = cls.for_job(options, JobContext(use, task))
        model.check_options()
        return _LanguageModelUse(model)

    @classmethod
    def portable_options(cls, given: Mapping[str, Any], options: Any) -> dict[str, Any]:
        """The prompt is written out in place of its file's name."""
        portable = {key: value for key, value in given.items() if key.lower() != "prompt_file"}
        if len(portable) < len(given):
            portable["prompt"] = options.prompt
        return portable

    def open_job(self) -> None:
        try:
            self.connect()
        except (SafeStop, InputError):
            raise
        except Exception as error:
            raise SafeStop(f"{self.use} could not be set up: {describe_error(error, [])}") from None

    async def close_job(self) -> None:
        await self.disconnect()

    async def predict(self, case: Case) -> Any:
        return await self.answer_case(case)

    async def answer_case(self, case: Case, sample: int = 0) -> Any:
        with self.job_session.serving(case):
            return await Conversation(self, case, self.split_examples, sample).answer(self.job_session)

    @cached_property
    def job_session(self) -> Session:
        account = CURRENT_ACCOUNT.get(None)
        if account is None:
            raise RuntimeError("a language model is called only by the harness, which journals and caps its spend")
        try:
            return Session(self, account)
        except sqlite3.Error as error:
            raise JournalFault(error) from None


class _LanguageModelUse(ApiUse):
    needs_coordinator = True
    is_language_model = True

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    @property
    def endpoint(self) -> str | None:
        return None if self._model.in_process else self._model.address

    @property
    def endpoints(self) -> list[str]:
        if self.endpoint is None:
            return []
        return [self.endpoint, ""] if _PASSED_ON.search(self._model.model) else [self.endpoint]

    @property
    def endpoint_spellings(self) -> list[str]:
        return [] if self._model.in_process else list(names_in_ledger(self._model))

    @property
    def paid(self) -> bool:
        return self._model.paid

    @property
    def is_batched(self) -> bool:
        return self._model.is_batched

    @property
    def model_asked(self) -> str:
        return self._model.model

    @property
    def scores_server_faults(self) -> bool:
        return not self._model.options.outage_faults

    @property
    def asks_by_horizon(self) -> bool:
        return RISK in answers_asked(self._model.task, self._model.options)

    @property
    def example_count(self) -> int:
        return int(self._model.options.examples)

    def prompts(self) -> dict[str, str]:
        options = self._model.options
        question = TaskQuestion(self._model.task, options)
        (prompt,) = compose(options.prompt, ["[the patient's record]"], question.text, question.schema).parts
        examples = f"{EXAMPLES}[{options.examples} examples]{AFTER_EXAMPLES}" if options.examples else ""
        return {"prompt": f"{examples}{prompt}"}

    @property
    def insists_on_boundaries(self) -> bool:
        return bool(self._model.options.boundaries)

    @property
    def omits_question(self) -> bool:
        return bool(self._model.prompts_without_question)

    def rates(self) -> dict[str, Any] | None:
        rates = self._model.rates()
        return json.loads(rates.json) if rates else None

    def tariffs(self) -> list[Tariff]:
        model = self._model
        study_rates = given_rates(model.options.price).json if model.options.price else None
        return [Tariff(model.use, asked, study_rates, model.bill) for asked in names_in_ledger(model).values()]

    def estimate(self, pending: Callable[[], Iterable[PendingCase]]) -> dict[str, Any]:
        cases = list(pending())
        repetitions = sum(case.repetitions for case in cases)
        estimate: dict[str, Any] = {"pending": repetitions, "paid": self.paid, **estimate_cost(self._model, cases)}
        if self.is_batched:
            estimate |= {"batch": True, "batch_price": self._batch_price}
        return estimate

    @property
    def _batch_price(self) -> str:
        if self._model.options.price:
            return "study"
        return "unlisted" if self._model.lacks_price_in(BATCH_BILLING) else "listed"

    def cost_of_output(self, tokens: int) -> float | None:
        rates = self._model.rates(billing=BATCH_BILLING) if self.is_batched else self._model.rates()
        return rates.cost(Usage(0, output_tokens=tokens)) if rates else None

    def batch_share(self, usage: Usage) -> float:
        in_batch = self._model.rates(billing=BATCH_BILLING)
        standard = self._model.rates()
        if not (in_batch and standard and standard.cost(usage)):
            return 1.0
        return in_batch.cost(usage) / standard.cost(usage)

    def check_access(self) -> None:
        self._model.open_job()
        run_to_end(self._model.close_job())
