"""`harness kit`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Write the development patients and labels for a builder.

    The builder runs it with data=FOLDER.

    \b
    Example:
      harness kit study.yaml to=../kit
    """
    from harness.blind import commands
    from harness.cli.output.console import out
    from harness.cli.output.spending import TerminalProgress
    from harness.stages.report.words import plural

    own, words = take_keys(words, "to")
    folder, counts = commands.kit(parse_settings(words), own.get("to"), TerminalProgress())
    for task, count in counts.items():
        out.print(f"{task}: {plural(count, 'development patient')}, with labels")
    out.print(f"The kit is in {folder}. No patient or image of it is in the test set.")
