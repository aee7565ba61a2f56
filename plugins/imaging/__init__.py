"""Slides, DICOM and plain pictures."""

from collections.abc import Callable

import harness

from .formats import Dicom, Pictures, Slides


@harness.hookimpl
def register_renderers(register: Callable[[str, type[harness.Renderer]], None]) -> None:
    register("dicom", Dicom)
    register("picture", Pictures)
    register("slide", Slides)
