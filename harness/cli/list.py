"""`harness list`."""

from harness.cli.arguments import Words, parse_settings


def command(words: Words = None) -> None:
    """List the tasks, predictors, scorers and sources.

    \b
    Examples:
      harness list
      harness list plugin=my_model.py
    """
    from harness.cli.output.registry import show_registry
    from harness.config.study import Study
    from harness.inputs.settings import validate
    from harness.plugin.registry import Registry

    study = validate(Study, parse_settings(words), "")
    show_registry(Registry(study.plugin))
