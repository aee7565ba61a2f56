"""`include` and `exclude` on a model: the codes that it sees."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.inputs.cells import wildcard

IMAGE = "IMAGE//"
"""Before a modality: the code by which images are selected."""


@dataclass(frozen=True)
class CodeSelection:
    include: tuple[str, ...] = ()
    """Empty means every code."""
    exclude: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.include or self.exclude)

    def kept(self, codes: Iterable[str]) -> list[str]:
        is_included = wildcard(self.include or ["*"]).fullmatch
        is_excluded = wildcard(self.exclude).fullmatch
        return [code for code in codes if is_included(code) and not is_excluded(code)]

    def record(self) -> dict[str, list[str]]:
        """For a model's identity. Empty if it sees everything, so that the identities of earlier releases hold."""
        return {key: sorted(map(str.casefold, patterns)) for key, patterns in vars(self).items() if patterns}


EVERYTHING = CodeSelection()
