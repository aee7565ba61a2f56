"""`harness verify`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Check a frozen folder from its digest to its scores: [digest=DIGEST]."""
    from harness.blind import commands
    from harness.cli.output.console import out
    from harness.cli.output.spending import TerminalProgress

    own, words = take_keys(words, "digest")
    digests = own["digest"].split(",") if own else []
    verified = commands.verify(parse_settings(words), digests, TerminalProgress())
    for line in verified["checked"]:
        out.print(line)
    out.print("Verified.", style="bold")
