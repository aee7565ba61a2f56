"""Reads the probability of each choice from the token at which a reply gives its answer."""

import math
import re
from collections.abc import Mapping, Sequence

from harness.llm.messages import Token

FIELD = "answer"
_BEFORE_VALUE = re.compile(rf'"{FIELD}"\s*:\s*"')
_SMALLEST = 1e-30


def choice_probabilities(tokens: Sequence[Token], choices: Sequence[str]) -> dict[str, float] | None:
    """They sum to 1. `None` if the reply has no answer, or no choice was among the tokens considered for it.

    A server lists only the likeliest tokens. The choices that it leaves out share the probability that is not
    accounted for, but get no more than the least likely token that it lists.
    """
    candidates = _candidates_for_answer(tokens)
    found: dict[str, float] = {}
    for text, probability in candidates.values():
        choice = _choice_begun_by(text, choices)
        if choice:
            found[choice] = found.get(choice, 0.0) + probability
    if not found:
        return None
    listed = [probability for _, probability in candidates.values()]
    left_out = len(choices) - len(found)
    unlisted = min(*listed, (1 - sum(listed)) / max(left_out, 1))
    shares = {choice: max(found.get(choice, unlisted), _SMALLEST) for choice in choices}
    return {choice: share / sum(shares.values()) for choice, share in shares.items()}


def _candidates_for_answer(tokens: Sequence[Token]) -> Mapping[str, tuple[str, float]]:
    """For each token that was considered where the last answer starts: what it adds to it, and its probability."""
    matches = list(_BEFORE_VALUE.finditer("".join(token.text for token in tokens)))
    if not matches:
        return {}
    before_value = matches[-1].end()
    for token in tokens:
        if before_value < len(token.text):
            lead = token.text[:before_value]  # a token may hold the opening quote too
            considered = {token.text: token.logprob, **token.alternatives}
            return {
                text: (text[len(lead) :] if text.startswith(lead) else "", math.exp(min(logprob, 0)))
                for text, logprob in considered.items()
            }
        before_value -= len(token.text)
    return {}


def _choice_begun_by(text: str, choices: Sequence[str]) -> str | None:
    """In any letter case. No two choices start with the same character."""
    start = text.partition('"')[0].strip().casefold()
    return next((choice for choice in choices if start and choice.casefold().startswith(start)), None)
