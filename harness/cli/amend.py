"""`harness amend`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Change a frozen study, on the record.

    It needs reason=WHY, and prints a new digest to publish.

    \b
    Example:
      harness amend study.yaml reason="The model was retired"
    """
    from harness.blind import commands, terms
    from harness.cli.output.blind import show_frozen
    from harness.cli.output.console import out
    from harness.cli.output.spending import TerminalProgress

    own, words = take_keys(words, "reason")
    frozen = commands.amend(parse_settings(words), own.get("reason", ""), TerminalProgress())
    for change in dict.fromkeys(map(str, terms.amended(frozen.fixed))):
        out.print(f"Amended: {change}")
    show_frozen(frozen)
