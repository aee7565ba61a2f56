"""The `blind` settings of a study."""

from pathlib import Path

from pydantic import Field

from harness.inputs.settings import Many, OwnOptions

SMALLEST_GROUP = 11


class Blind(OwnOptions):
    """What a frozen study permits. An ordinary run ignores all of it."""

    runs: int = Field(default=1, ge=1, le=1000)
    """How many different sealed journals may be scored."""
    waive_isolation: bool | Many[str] = False
    """`true`, or the names of the models that run without isolation. The report says so."""
    trusted: Many[str] = []
    """The names of the plugin files that the harness itself may import. The others load only in a sandbox."""
    readable: Many[Path] = []
    """Files or folders that every isolated predictor may read, such as a cache of weights."""
    smallest_group: int = Field(default=SMALLEST_GROUP, ge=1)
    """A release says nothing about fewer patients than this."""

    def waives(self, label: str) -> bool:
        return self.waive_isolation if isinstance(self.waive_isolation, bool) else label in self.waive_isolation
