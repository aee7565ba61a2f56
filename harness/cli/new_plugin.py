"""`harness new-plugin`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", hidden=True)],
    kind: Annotated[str, typer.Option(help="predictor, scorer or task.")] = "predictor",
) -> None:
    """Write a plugin package that is ready to install and test.

    NAME is the plugin's name, and the folder to write.

    \b
    Examples:
      harness new-plugin my_model
      harness new-plugin my_metric --kind scorer
    """
    from harness.cli.plugin_package import write_plugin

    typer.echo(write_plugin(Path(name), kind))
