"""`harness report`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Write report.html and the charts of a scored folder."""
    from harness.cli.output.results import show_results

    reported = pipeline_of(words).report()
    show_results(reported.results, reported.folder, reported=True)
