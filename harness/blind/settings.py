"""The `blind` settings of a study."""

from ..inputs.settings import Options


class Blind(Options):
    """What a frozen study permits."""
