"""What a call costs: from genai-prices, or from the study's own rates."""

import json
from bisect import bisect_left
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from harness.inputs.settings import NonNegative, Options
from harness.plugin.api_use import BATCH_TIER, Usage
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

    def __init__(self, price: Any, source: str, surcharge: float = 1.0) -> None:
        self._price = price
        self._surcharge = surcharge
        about = {"source": source} if surcharge == 1 else {"source": source, "surcharge": surcharge}
        self.json = json.dumps(about | vars(price), default=_plain, sort_keys=True)
        tiers = (tier for rate in vars(price).values() for tier in getattr(rate, "tiers", ()))
        self._tier_starts = sorted({0, *(tier.start for tier in tiers)})
        self._per_token = cache(self._rates_above)

    def cost(self, usage: Usage) -> float:
        tier = max(bisect_left(self._tier_starts, usage.input_tokens) - 1, 0)
        per_call, fresh, read, write, output = self._per_token(self._tier_starts[tier])
        fresh_tokens = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
        return (per_call + fresh_tokens * fresh + cached + usage.output_tokens * output) * self._surcharge

    def _rates_above(self, start: int) -> tuple[float, ...]:
        """Within a tier the cost is linear, so genai-prices, which is slow, is asked only once for each rate."""
        from genai_prices import Usage as Tokens

        def price(**counts: int) -> Decimal:
            return Decimal(self._price.calc_price(Tokens(**counts))["total_price"])

        tokens = start + 1
        base = price(input_tokens=tokens)
        fresh = price(input_tokens=tokens + 1) - base
        read = price(input_tokens=tokens + 1, cache_read_tokens=1) - base
        write = price(input_tokens=tokens + 1, cache_write_tokens=1) - base
        output = price(input_tokens=tokens, output_tokens=1) - base
        return tuple(map(float, (base - tokens * fresh, fresh, read, write, output)))

    def bill(self, usage: Usage, charged_usd: float | None = None) -> dict[str, Any]:
        """The ledger's columns for a call with this usage. A cost that the server states replaces the computed one."""
        cost = self.cost(usage)
        uncached = usage._replace(cache_read_tokens=0, cache_write_tokens=0)
        saved_by_cache = 0.0 if usage == uncached else self.cost(uncached) - cost
        if charged_usd is not None:
            cost = charged_usd
        return {"cost_usd": cost, "uncached_cost_usd": cost + saved_by_cache, "rates": self.json}

    def highest_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call of at most this size can cost."""
        splits = (0, 0), (input_tokens, 0), (0, input_tokens)
        return max(self.cost(Usage(input_tokens, read, write, output_tokens)) for read, write in splits)


@lru_cache(maxsize=256)
def given_rates(price: Price) -> Rates:
    from genai_prices.types import ModelPrice

    rates = {f"{name}_mtok": Decimal(str(rate)) for name, rate in price.model_dump(exclude_none=True).items()}
    return Rates(ModelPrice(**rates), STUDY_RATES)


def listed_rates(
    model: str, provider: str | None, url: str, timestamp: float, tier: str | None = None, surcharge: float = 1.0
) -> Rates | None:
    """The published rates at that time, or `None` if genai-prices has none."""
    listing = _listing(model, provider, url, int(timestamp // 900), tier, surcharge)
    return listing[0] if listing else None


def context_window(model: str, provider: str | None, url: str) -> int | None:
    listing = _listing(model, provider, url, int(datetime.now(UTC).timestamp() // 900))
    return listing[1] if listing else None


@lru_cache(maxsize=256)
def _listing(
    model: str, provider: str | None, url: str, quarter_hour: int, tier: str | None = None, surcharge: float = 1.0
) -> tuple[Rates, int | None] | None:
    import genai_prices

    where: dict[str, Any] = {"provider_id": provider} if provider else {"provider_api_url": url}
    if tier:
        where["price_context"] = {"processing" if tier == BATCH_TIER else "service_tier": tier}
    when = datetime.fromtimestamp(quarter_hour * 900, UTC)
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=when, **where)
    except LookupError:
        return None
    if found.model_price.input_mtok is None:
        return None
    return Rates(found.model_price, f"genai-prices {genai_prices.__version__}", surcharge), found.model.context_window


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else vars(value)
