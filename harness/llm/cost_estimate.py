"""Estimates what a language model's pending work will cost, without sending anything."""

from collections.abc import Iterable
from contextlib import suppress

from harness.errors import Failure, SafeStop
from harness.llm.adapter import Adapter
from harness.llm.calls import most_input_tokens
from harness.llm.chunking import Size
from harness.llm.conversation import Conversation
from harness.plugin.api_use import PendingCase, Usage

LOW_BYTES_PER_TOKEN = 5
SHORTEST_REPLY_TOKENS = 5
FINDINGS_BYTES = 2500


def estimate_cost(model: Adapter, pending: Iterable[PendingCase]) -> dict[str, float]:
    """Calls, tokens and a cost range for cases that each need some repetitions, if no call has to be repeated.

    The low end takes short replies and every cache hit; the high end is the sum of the reservations.
    """
    totals: dict[str, float] = dict.fromkeys(["calls", "input_tokens", "max_output_tokens", "low_usd", "high_usd"], 0)
    rates = model.rates(billing=model.usual_billing)
    standard = model.rates()  # a provider may fall back to it
    trial_usd = 0.0
    output = model.options.max_output_tokens
    for case, repetitions, examples in pending:
        conversation = Conversation(model, case, examples)
        conversation.check_room(model.limits)
        with suppress(Failure, SafeStop):  # it will end without a call
            steps = conversation.first_steps(model.limits)
            sizes = [conversation.size(step.request) for step in steps]
            if steps[0].purpose == "review":
                sizes.append(Size(FINDINGS_BYTES * len(steps)).plus(conversation.size_without_record))
            for size in sizes:
                totals["calls"] += repetitions
                totals["input_tokens"] += round(size.tokens) * repetitions
                totals["max_output_tokens"] += output * repetitions
                if rates and standard:
                    low = size.text_bytes // LOW_BYTES_PER_TOKEN + size.image_tokens // 2
                    totals["low_usd"] += rates.cost(Usage(low, 0, 0, SHORTEST_REPLY_TOKENS))
                    if repetitions > 1:
                        totals["low_usd"] += (repetitions - 1) * rates.cost(Usage(low, low, 0, SHORTEST_REPLY_TOKENS))
                    usual, at_standard = (
                        one.highest_cost(most_input_tokens(size), output) for one in (rates, standard)
                    )
                    totals["high_usd"] += repetitions * (usual if model.is_batched else max(usual, at_standard))
                    trial_usd = max(trial_usd, at_standard - usual)
    if model.is_batched:  # its first case is an ordinary call
        totals["high_usd"] += trial_usd
    return totals
