"""Turns a file's bytes into UTF-8."""

import codecs

_USUAL = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
"""What Excel saves on a Western computer. Other code pages cannot be told from Windows-1252 reliably."""


def as_utf8(data: bytes, encoding: str | None = None, errors: str = "strict") -> bytes:
    """The text in UTF-8, without a byte order mark. Raises `UnicodeError` if it is not in its encoding."""
    import chardet

    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_USUAL)["encoding"]
    if encoding not in ("ascii", "utf-8"):
        data = data.decode(encoding or "utf-8", errors).encode()
    return data.removeprefix(codecs.BOM_UTF8)
