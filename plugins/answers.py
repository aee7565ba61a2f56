"""The option `answer`, which says what a model's plain numbers mean."""

from collections.abc import Callable
from typing import Any, Literal

import harness

AnswerName = Literal["risk_score", "risk", "days"]
AS_ANSWER: dict[str, Callable[[Any], Any]] = {"risk_score": harness.RiskScore, "risk": harness.Risk, "days": float}
