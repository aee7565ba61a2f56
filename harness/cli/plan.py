"""`harness plan`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Show the cohorts, the work and its cost, and send nothing."""
    from harness.cli.output.plan import show_plan

    show_plan(**pipeline_of(words).plan())
