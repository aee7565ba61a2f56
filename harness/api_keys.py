"""Keeps API keys and other secrets out of messages and saved files."""

import os
import re

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)

_SECRET_SHAPE = r"\bsk-[\w*-]{8,}|\bAIza[\w-]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)"

_keys_in_use: set[str] = set()


def keep_secret(key: str) -> None:
    """Blank this key from now on, whatever its variable is called. A short placeholder is no secret."""
    if len(key) >= 6:
        _keys_in_use.add(key)


def without_secrets(message: str, *, known_only: bool = False) -> str:
    """Blank the keys in use, the values of key-like environment variables, and whatever else looks like a key."""
    for key in _keys_in_use:
        message = message.replace(key, "[key]")
    if known_only:
        return message
    for name in filter(_SECRET_NAME.search, os.environ):
        value = os.environ[name].strip()
        if len(value) >= 6:
            message = message.replace(value, "[key]")
    return re.sub(_SECRET_SHAPE, "[key]", message)
