"""The order in which vl-convert finds fonts."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import vl_convert

_SETTING = "FONTCONFIG_FILE"
_FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts", "~/.fonts", "~/.local/share/fonts")


@cache
def prefer_bundled_font() -> None:
    """vl-convert opens a system font's file anew for every glyph, which takes longer than the rest of a chart.

    Its own Liberation Sans is in memory, but comes after the system's fonts. So it starts with none of those, and
    then gets them for the characters that its own lacks.
    """
    before = os.environ.get(_SETTING)
    with TemporaryDirectory() as empty:
        (settings := Path(empty, "fonts.conf")).write_text('<fontconfig><dir prefix="relative">.</dir></fontconfig>')
        os.environ[_SETTING] = str(settings)
        try:
            for folder in _FOLDERS:
                vl_convert.register_font_directory(os.path.expanduser(folder))  # noqa: PTH111 (a user may have no home)
        finally:
            os.environ.pop(_SETTING)
            os.environ.update({} if before is None else {_SETTING: before})
