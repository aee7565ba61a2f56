"""`harness release`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Write a report of aggregates only, for sharing.

    alias.MODEL=NAME renames a model, withdraw=MODEL leaves one out, and hide=WORD blanks a word. The next release keeps
    these choices, unless disclose= undoes one.

    \b
    Example:
      harness release out=run to=public alias.acme="System A"
    """
    from harness.blind import commands
    from harness.cli.output.console import out
    from harness.cli.output.spending import TerminalProgress
    from harness.store.folder import REPORT

    own, words = take_keys(words, "to")
    folder = commands.release(parse_settings(words), own.get("to"), TerminalProgress())
    out.print(f"Released: {folder / REPORT}", style="bold")
