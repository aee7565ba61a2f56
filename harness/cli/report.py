"""`harness report`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Write the report, charts and tables of a scored folder.

    \b
    Example:
      harness report out=runs/mine
    """
    from harness.cli.output.results import show_results

    reported = pipeline_of(words).report()
    show_results(reported.results, reported.folder, reported=True)
