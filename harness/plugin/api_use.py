"""What the engine must know about the API calls that a predictor makes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness.plugin.case import Case


class Usage(NamedTuple):
    input_tokens: int
    """The whole input, with the tokens read from and written to the cache."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    """All that is billed as output, with reasoning."""
    reasoning_tokens: int = 0

    @classmethod
    def reported(cls, *, input: Any, output: Any, read: Any = 0, write: Any = 0, reasoning: Any = 0) -> "Usage | None":
        """Usage from counts that may be absent. Without a sound input and output count, the cost is unknown."""
        counts = [input, read or 0, write or 0, output, reasoning or 0]
        if not all(type(count) is int and 0 <= count < 2**40 for count in counts):
            return None
        return cls(*counts) if input >= max(1, counts[1] + counts[2]) else None


class Billing(NamedTuple):
    """What a reply says about its price, besides its tokens. A study's own `price` overrides all of it."""

    service_tier: str | None = None
    """As genai-prices names it. `None` for the standard one."""
    surcharge: float = 1.0
    """A factor on the listed rates."""
    charged_usd: float | None = None
    """The cost, if the server states it."""


STANDARD_BILLING = Billing()
BATCH_TIER = "batch"
BATCH_BILLING = Billing(BATCH_TIER)


@dataclass(frozen=True)
class Tariff:
    """How the calls to one model at one endpoint are priced today."""

    name: str
    """The model, as the study names it."""
    model_key: str
    """The value of `asked` in the ledger's rows for these calls."""
    study_rates: str | None
    """The study's own `price`, as the ledger stores it. `None` if the published rates apply."""
    bill: Callable[[str | None, float, Usage, Billing], Mapping[str, Any] | None]
    """The ledger's cost columns, from the model that replied, the time of the call, its tokens and terms."""


class Example(NamedTuple):
    """A development patient that a language model is shown before the case."""

    case: Case
    outcome: str
    """In words."""


class PendingCase(NamedTuple):
    case: Case
    repetitions: int
    examples: tuple[Example, ...] = ()
    """Those of its split."""


class ApiUse:
    """Describes a predictor's API calls without making any. This base class is for a predictor that makes none."""

    needs_coordinator = False
    """Whether its job must be run by the process that has the keys and the ledger, and not on a cluster."""
    is_language_model = False
    """Whether the predictor itself sends the requests. If so it holds a key, and never runs in a sandbox."""

    @property
    def endpoint(self) -> str | None:
        """Where its requests go. Empty for a provider's default address; `None` if it sends none."""
        return None

    @property
    def endpoints(self) -> list[str]:
        """`endpoint` and any that its server passes requests on to, or those of the language models that it calls."""
        return [] if self.endpoint is None else [self.endpoint]

    @property
    def endpoint_spellings(self) -> list[str]:
        """`endpoint`, in each form under which an earlier release may have saved its predictions."""
        return []

    @property
    def paid(self) -> bool:
        """Whether its calls draw on the budget. Raises an `InputError` if they do, but have no known price."""
        return False

    @property
    def is_batched(self) -> bool:
        """Whether its calls go through its provider's batch API."""
        return False

    @property
    def model_asked(self) -> str | None:
        return None

    @property
    def scores_server_faults(self) -> bool:
        """Whether the study wants a server's faults to fail their cases."""
        return False

    @property
    def asks_by_horizon(self) -> bool:
        """Whether it asks for a risk, which holds only at the horizon that it is given."""
        return False

    @property
    def example_count(self) -> int:
        """How many labelled development patients its requests show."""
        return 0

    def prompts(self) -> dict[str, str]:
        """By the name of its option: each prompt as it is sent, with a placeholder for the patient's record."""
        return {}

    @property
    def insists_on_boundaries(self) -> bool:
        """Whether the study wants class boundaries stated, though calls without them have been paid for."""
        return False

    @property
    def omits_question(self) -> bool:
        """Whether a prompt that asks for the answer leaves out the task's question, and all that is added to it."""
        return False

    def rates(self) -> dict[str, Any] | None:
        """The prices in force, for the protocol."""
        return None

    def tariffs(self) -> list[Tariff]:
        return []

    def estimate(self, pending: Callable[[], Iterable[PendingCase]]) -> dict[str, Any]:
        """For `harness plan`: the calls, tokens and cost of the cases that `pending` loads, with their repetitions."""
        return {}

    def cost_of_output(self, tokens: int) -> float | None:
        """In USD, if all its calls have one price."""
        return None

    def batch_share(self, usage: Usage) -> float:
        """What these tokens cost in a batch, as a share of their cost in ordinary calls."""
        return 1.0

    def check_access(self) -> None:
        """Raise `Stopped` if a key is missing or the client cannot be made. Nothing is sent."""
