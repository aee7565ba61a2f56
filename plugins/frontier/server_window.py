"""Asks a self-hosted server for the window with which it runs a model, which is often far below the model's own."""

from typing import Any

from .shared import nested_field

_SECONDS_TO_ANSWER = 10
_BUSY = (408, 429, 502, 503, 504)
_LISTED_AS = ("max_model_len", "context_length", "context_window")


async def ask_for_window(client: Any, address: str, model: str, key: str | None) -> int | None:
    """From Ollama, llama.cpp, LM Studio, or a list of models such as vLLM's. Only `address`'s server is asked."""
    root = address.removesuffix("/v1")
    headers = {"authorization": f"Bearer {key}"} if key else {}

    async def get(path: str) -> Any:
        response = await client.get(root + path, headers=headers, timeout=_SECONDS_TO_ANSWER)
        if response.status_code in _BUSY:
            response.raise_for_status()
        try:
            return response.json() if response.is_success else None
        except ValueError:
            return None

    listing = await get("/v1/models")
    if listing is None:
        return None
    listed = _entry(nested_field(listing, "data"), "id", model)
    window = next(filter(None, (nested_field(listed, name) for name in _LISTED_AS)), None)
    if not window and isinstance(nested_field(await get("/api/ps"), "models"), list):
        # Ollama chooses the window when it loads the model, which a request without a prompt makes it do.
        await client.post(f"{root}/api/generate", json={"model": model}, headers=headers)
        running = nested_field(await get("/api/ps"), "models")
        window = nested_field(_entry(running, "name", model), "context_length")
    window = window or nested_field(await get("/props"), "default_generation_settings", "n_ctx")
    if not window:
        loaded = _entry(nested_field(await get("/api/v0/models"), "data"), "id", model)
        window = nested_field(loaded, "loaded_context_length")
    return window if type(window) is int and window > 0 else None


def _entry(entries: Any, field: str, model: str) -> Any:
    names = model.lower(), f"{model.lower()}:latest"
    entries = entries if isinstance(entries, list) else []
    return next((entry for entry in entries if str(nested_field(entry, field)).lower() in names), None)
