"""Tells a reply's answer from the reasoning that some models write before it, between tags."""

import re

_TAGS = "think|thinking|thought|reasoning|scratchpad|seed:think"
_STARTS = re.compile(
    rf"<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|?>(?:analysis|thought)"
    "|<unused94>(?:thought)?",  # MedGemma
    re.IGNORECASE,
)
_ENDS = re.compile(
    rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<\|channel\|>final|<channel\|>"
    "|assistantfinal|<unused95>",
    re.IGNORECASE,
)
ANY_TAG = f"(?i){_STARTS.pattern}|{_ENDS.pattern}"
"""A regular expression, for finding the replies that have a tag."""


def without_reasoning(text: str) -> str:
    """What follows the last reasoning block. A chat template may have opened the block, so its end is enough."""
    answer = _ENDS.split(text)[-1]
    return _STARTS.split(answer, maxsplit=1)[0]


def all_reasoning(apart: str | None, reply: str | None) -> str | None:
    """The reasoning that the provider returned `apart`, then what `without_reasoning` takes from the reply."""
    *closed, last = _ENDS.split(reply or "")
    unclosed = _STARTS.split(last)[1:]
    blocks = [apart or "", *(_STARTS.sub("", block) for block in closed), *unclosed]
    return "\n\n".join(filter(None, map(str.strip, blocks))) or None
