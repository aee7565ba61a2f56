"""`harness verify`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Check a frozen study, from its digest to its scores.

    digest= takes the published digests, seals and receipts. Without it, the folder is checked only against itself.

    \b
    Example:
      harness verify out=run digest=DIGEST,SEAL
    """
    from harness.blind import commands
    from harness.cli.output.console import out
    from harness.cli.output.spending import TerminalProgress

    own, words = take_keys(words, "digest")
    digests = own["digest"].split(",") if own else []
    verified = commands.verify(parse_settings(words), digests, TerminalProgress())
    for line in verified["checked"]:
        out.print(line)
    out.print("Verified.", style="bold")
