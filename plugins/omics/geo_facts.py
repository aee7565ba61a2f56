"""The characteristics of a GEO series' samples, from one channel or two."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

JOINT = "; "
"""Stands between the values of a characteristic that a sample has several times."""
OTHER_CHANNEL = "_OTHER_CHANNEL"

Described = list[tuple[str, str]]
"""The name and the value of each line that describes one sample."""

_DESCRIPTION = re.compile(r"!sample_(platform_id|(characteristics|source_name)_ch[12])")
_REFERENCE = re.compile(r"\b(reference|pool|universal|stratagene)", re.IGNORECASE)


@dataclass
class _Channel:
    values: dict[str, list[str]] = field(default_factory=dict)
    is_reference: bool = False

    def joined(self) -> dict[str, str]:
        return {key: JOINT.join(dict.fromkeys(values)) for key, values in self.values.items()}


def code(key: str) -> str:
    """The event code of a characteristic."""
    return re.sub(r"\s+", "_", key.strip().upper())


def is_description(name: str) -> bool:
    return bool(_DESCRIPTION.fullmatch(name.strip().lower()))


def characteristics(samples: Sequence[Described]) -> list[dict[str, str]]:
    """Each sample's characteristics and `PLATFORM`, by code. Where channels differ, the patient's has the plain code.

    A two-colour array has the patient in either channel, and in the other a reference, which dye swaps exchange. If
    neither is called one, the patient's is the channel that varies more between the samples.
    """
    pairs = [_channels(lines) for lines in samples]
    variety = [len({tuple(pair[side].joined().items()) for pair in pairs}) for side in (0, 1)]
    found = []
    for first, second in pairs:
        is_second = first.is_reference if first.is_reference != second.is_reference else variety[1] > variety[0]
        patient, other = (second, first) if is_second else (first, second)
        facts = patient.joined()
        for key, value in other.joined().items():
            if facts.setdefault(key, value) != value:
                facts[key + OTHER_CHANNEL] = value
        found.append(facts)
    return found


def _channels(lines: Described) -> tuple[_Channel, _Channel]:
    channels = (_Channel(), _Channel())
    for written_name, cell in lines:
        name = written_name.strip().lower()
        channel = channels[name.endswith("ch2")]
        key, _, value = f"platform:{cell}".partition(":") if "platform" in name else cell.partition(":")
        channel.is_reference |= bool(_REFERENCE.search(cell))
        if "source_name" not in name and key.strip() and value.strip():
            channel.values.setdefault(code(key), []).append(" ".join(value.split()))
    return channels
