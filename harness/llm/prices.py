"""What a call costs: from genai-prices, or from the study's own rates."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from harness.inputs.settings import NonNegative, Options
from harness.plugin.api_use import Usage
from harness.store.ledger import STUDY_RATES


class Price(Options):
    """USD per million tokens. A cache rate that is left out is the input rate."""

    input: NonNegative
    """USD per million tokens sent."""
    output: NonNegative
    """USD per million tokens of reply and reasoning."""
    cache_read: NonNegative | None = None
    """USD per million tokens read from a prompt cache."""
    cache_write: NonNegative | None = None
    """USD per million tokens written to it."""


class Rates:
    """One model's rates on one day."""

    def __init__(self, price: Any, source: str) -> None:
        self._price = price
        self.json = json.dumps({"source": source} | vars(price), default=_plain, sort_keys=True)
        self._cached_highest_cost = lru_cache(maxsize=1024)(self._worst_case)

    def cost(self, usage: Usage) -> float:
        from genai_prices import Usage as Tokens

        counts = {name: count for name, count in usage._asdict().items() if count and name != "reasoning_tokens"}
        return float(self._price.calc_price(Tokens(**counts))["total_price"])

    def bill(self, usage: Usage) -> dict[str, Any]:
        """The ledger's columns for a call with this usage."""
        cost = self.cost(usage)
        uncached = usage._replace(cache_read_tokens=0, cache_write_tokens=0)
        return {
            "cost_usd": cost,
            "uncached_cost_usd": cost if usage == uncached else self.cost(uncached),
            "rates": self.json,
        }

    def highest_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call of at most this size can cost."""
        return self._cached_highest_cost(-(-input_tokens // 128) * 128, output_tokens)

    def _worst_case(self, tokens: int, output: int) -> float:
        return max(self.cost(Usage(tokens, read, write, output)) for read, write in ((0, 0), (tokens, 0), (0, tokens)))


@lru_cache(maxsize=256)
def given_rates(price: Price) -> Rates:
    from genai_prices.types import ModelPrice

    rates = {f"{name}_mtok": Decimal(str(rate)) for name, rate in price.model_dump(exclude_none=True).items()}
    return Rates(ModelPrice(**rates), STUDY_RATES)


def listed_rates(model: str, provider: str | None, url: str, timestamp: float) -> Rates | None:
    """The published rates at that time, or `None` if genai-prices has none."""
    listing = _listing(model, provider, url, int(timestamp // 900))
    return listing[0] if listing else None


def context_window(model: str, provider: str | None, url: str) -> int | None:
    listing = _listing(model, provider, url, int(datetime.now(UTC).timestamp() // 900))
    return listing[1] if listing else None


@lru_cache(maxsize=256)
def _listing(model: str, provider: str | None, url: str, quarter_hour: int) -> tuple[Rates, int | None] | None:
    import genai_prices

    where: dict[str, Any] = {"provider_id": provider} if provider else {"provider_api_url": url}
    when = datetime.fromtimestamp(quarter_hour * 900, UTC)
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=when, **where)
    except LookupError:
        return None
    if found.model_price.input_mtok is None:
        return None
    return Rates(found.model_price, f"genai-prices {genai_prices.__version__}"), found.model.context_window


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else vars(value)
