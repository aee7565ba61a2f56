"""Whether two sets of results are the same, up to rounding and the order of their records."""

import math
from typing import Any

_TOLERANCE = 1e-9


def agree(one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        # A scorer need not give its records in the same order twice.
        return len(one) == len(other) and (
            all(map(agree, one, other))
            or all(map(agree, sorted(one, key=record_order), sorted(other, key=record_order)))
        )
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=1e-12)
    return False


def record_order(item: Any) -> str:
    values = [item[key] for key in sorted(item)] if isinstance(item, dict) else []
    return str([f"{value:.6g}" if isinstance(value, float) else value for value in values])
