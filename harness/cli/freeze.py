"""`harness freeze`."""

from harness.cli.arguments import Words, parse_settings


def command(words: Words = None) -> None:
    """Prepare a study, fix its rules, and print their digest.

    Publish the digest. Afterwards, only amend can change the study.

    \b
    Example:
      harness freeze study.yaml
    """
    from harness.blind import commands
    from harness.cli.output.blind import show_frozen
    from harness.cli.output.spending import TerminalProgress

    show_frozen(commands.freeze(parse_settings(words), TerminalProgress()))
