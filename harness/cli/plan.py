"""`harness plan`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Show the cohorts, the work and its cost, and send nothing.

    It takes the settings of run. After a pilot with limit=30, it estimates the cost and the time from the calls made.

    \b
    Example:
      harness plan task=os_breast model=cox,openai/gpt-5.6-sol
    """
    from harness.cli.output.plan import show_plan

    show_plan(**pipeline_of(words).plan())
