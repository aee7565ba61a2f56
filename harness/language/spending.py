"""What a language model's pending work may cost, and what its finished work did."""

from collections.abc import Iterable
from contextlib import suppress

from ..case import Case
from ..errors import Failure, InputError
from ..ledger import Ledger
from .batches import Size
from .exchange import most_input_tokens
from .messages import Usage
from .model import LanguageModel
from .prices import STUDY
from .workflow import Workflow

LOW_BYTES_PER_TOKEN = 5
SHORTEST_REPLY_TOKENS = 5
FINDINGS_BYTES = 2500


def estimate(model: LanguageModel, pending: Iterable[tuple[Case, int]]) -> dict[str, float]:
    """Calls, tokens and a cost range for cases that each need some repetitions, if no call has to be repeated.

    The low end takes short replies and every cache hit; the high end is the sum of the reservations.
    """
    totals: dict[str, float] = dict.fromkeys(["calls", "input_tokens", "max_output_tokens", "low_usd", "high_usd"], 0)
    rates, output = model.rates(), model.options.max_output_tokens
    for case, repetitions in pending:
        workflow = Workflow(model, case)
        with suppress(Failure):  # it will fail without a call
            steps = workflow.first_steps(model.limits)
            sizes = [workflow.size(step.request) for step in steps]
            if steps[0].purpose == "review":
                sizes.append(Size(FINDINGS_BYTES * len(steps)))
            for size in sizes:
                totals["calls"] += repetitions
                totals["input_tokens"] += round(size.tokens) * repetitions
                totals["max_output_tokens"] += output * repetitions
                if rates:
                    low = size.text_bytes // LOW_BYTES_PER_TOKEN + size.image_tokens // 2
                    totals["low_usd"] += rates.cost(Usage(low, 0, 0, SHORTEST_REPLY_TOKENS))
                    if repetitions > 1:
                        totals["low_usd"] += (repetitions - 1) * rates.cost(Usage(low, low, 0, SHORTEST_REPLY_TOKENS))
                    totals["high_usd"] += repetitions * rates.most(most_input_tokens(size), output)
    return totals


def reprice(models: Iterable[LanguageModel], ledger: Ledger) -> None:
    """Follow a `price` that the study has added, corrected or withdrawn. Listed rates stay as they were."""
    distinct: dict[str, LanguageModel] = {}
    for model in models:
        if distinct.setdefault(model.asked, model).options.price != model.options.price:
            raise InputError(f"{model.use} is given two prices for one endpoint; give each of its entries the same")
    for asked, model in distinct.items():
        given = model.rates() if model.options.price else None
        stale = ("rates IS NOT ?", given.json) if given else ("json_extract(rates, '$.source') = ?", STUDY)
        for id, replied, sent_at, *tokens in ledger.priced(asked, *stale):
            if rates := model.rates(replied, sent_at):
                ledger.update([id], **rates.bill(Usage(*tokens)))
