"""`harness export`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Write the evidence for the host, without test labels.

    \b
    Example:
      harness export study.yaml to=../host/run
    """
    from harness.blind import commands
    from harness.cli.output.console import out, show_next

    own, words = take_keys(words, "to")
    folder = commands.export(parse_settings(words), own.get("to"))
    out.print(f"{folder} is for the model host. It holds the test patients' records, but not their labels.")
    show_next("predict", folder)
