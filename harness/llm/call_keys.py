"""The key under which a paid call is found again."""

import hashlib
from dataclasses import replace

from harness.hashing import fingerprint
from harness.llm.adapter import Adapter
from harness.llm.messages import Step
from harness.plugin.source_hash import code_hash, package_of
from harness.store.ledger import KEY_PREFIX, Charge, Ledger
from harness.store.upgrades import earlier_call_key, earlier_call_settings, earlier_endpoints

_OPTIONS_IN_KEY_ALREADY = {
    *("base_url", "max_output_tokens", "max_input_tokens", "max_images", "max_request_bytes", "repairs", "structured"),
    *("system", "prompt", "review_prompt", "synthesis_prompt", "rationale", "examples", "logprobs"),
}
"""Options that act only through the endpoint or the request."""


def digest_of(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:32]


def names_in_ledger(model: Adapter) -> dict[str, str]:
    """The values of `asked` that the model's calls may have, by how its endpoint was spelt."""
    endpoints = earlier_endpoints(model.address, model.endpoint)
    return {endpoint: fingerprint([model.use, model.alias, model.provider, endpoint]) for endpoint in endpoints}


class CallKeys:
    """A key holds the model, its endpoint, the options that differ from their defaults, the request and the case.

    It leaves out `max_output_tokens`, since a reply that ended by itself is good under any limit that holds it.
    """

    def __init__(self, model: Adapter, ledger: Ledger) -> None:
        options = model.options.model_dump(exclude=_OPTIONS_IN_KEY_ALREADY, exclude_defaults=True)
        self._settings = fingerprint([model.asked, _adapter_version(type(model)), options])
        self._earlier = [
            (settings, limit)
            for endpoint, asked in names_in_ledger(model).items()
            for limit in ledger.limits_of_earlier_calls(asked)
            for settings in earlier_call_settings(type(model), model.options, endpoint, asked, limit)
        ]

    def of(self, step: Step, charge: Charge) -> list[str]:
        """The key to save the call under, and then those that earlier releases would have given it."""
        place = charge.case_id, charge.repetition, step.place

        def digest(limit: int) -> str:
            return digest_of(replace(step.request, max_output_tokens=limit).to_json())

        key = KEY_PREFIX + fingerprint([self._settings, digest(0), *place])
        return [key, *(earlier_call_key(settings, digest(limit), *place) for settings, limit in self._earlier)]


def _adapter_version(cls: type) -> object:
    """Its own `wire_version`; else a hash of its code, in which a base from another package counts by its version."""
    versions = {base: vars(base)["wire_version"] for base in cls.__mro__ if vars(base).get("wire_version")}
    if cls in versions:
        return versions[cls]
    packages = {package_of(base.__module__) for base in versions} - {package_of(cls.__module__)}
    return [code_hash(cls, "", frozenset(packages)), *versions.values()]
