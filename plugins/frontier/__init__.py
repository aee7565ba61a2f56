"""Frontier models, mostly through their providers' SDKs. An SDK is imported only when its model runs."""

from collections.abc import Callable

import harness

from .anthropic_messages import Anthropic
from .chat_completions import Chat
from .google_content import Google
from .openai_responses import OpenAI


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("openai/*", OpenAI)
    register("anthropic/*", Anthropic)
    register("google/*", Google)
    register("chat/*", Chat)
