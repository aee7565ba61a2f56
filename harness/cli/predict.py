"""`harness predict`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Make the predictions that a prepared folder still lacks."""
    from harness.cli.output.console import show_next

    predicted = pipeline_of(words).predict()
    if predicted.seal:
        from harness.cli.output.blind import show_seal

        show_seal(predicted.folder, predicted.seal)
    else:
        show_next("score", predicted.folder)
