"""How `--help` is laid out. Typer's own panels would import rich, which takes longer than all the rest."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

COMMANDS_BY_JOB = {
    "Run a study": ("run", "plan", "repair"),
    "Run one stage": ("prepare", "predict", "score", "report"),
    "Read and share results": ("view", "show", "compare", "release"),
    "Give prediction sets": ("calibrate", "apply"),
    "Run a blind study": ("kit", "freeze", "amend", "export", "verify"),
    "Add a plugin": ("list", "new-plugin"),
}
"""Each command is a module with a function `command`, whose docstring is its help."""

COMMANDS = [name for names in COMMANDS_BY_JOB.values() for name in names]


class GroupedByJob(TyperGroup):
    """Lists the commands under their jobs. The types of Typer's context and formatter are not public."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, names in COMMANDS_BY_JOB.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(limit=200)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


class PlainUsage(TyperCommand):
    """Shows each argument's `metavar` as it is written, without further brackets."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [str(param.metavar) for param in self.params if param.param_type_name == "argument"]
