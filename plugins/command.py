"""Outside systems, run as commands."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_serializer, field_validator, model_validator

import harness

_SCRIPT = re.compile(r"[^-\s]\S*\.(py|R|r|sh|jl)")


class Submitted(harness.Command):
    """Any program that speaks the JSON Lines protocol. Needs run: [PROGRAM, ARGUMENT, ...]."""

    answers_version = 1

    class Options(harness.Command.Options):
        run: list[str] = Field(min_length=1)
        """The program and its arguments. An argument that names a file counts by its contents."""
        files: list[Path] = []
        """The other files and folders that make up the system, such as its weights."""
        options: dict[str, Any] = {}
        """Passed on in the start step."""
        fit: bool = False
        """Whether it gets a fit step."""
        deterministic: bool = False
        """Run it once, whatever `repetitions` says."""
        batch: int = Field(default=256, ge=1, le=1_000_000)
        """The most cases in one predict step."""
        models: list[harness.ModelChoice] = []
        """The language models that it may call through the harness."""
        max_usd_per_case: float = Field(default=0, ge=0, allow_inf_nan=False, exclude=True)
        """The most that it reports as spent in one attempt at one case."""

        @field_validator("run", mode="before")
        @classmethod
        def _no_shell(cls, words: Any) -> Any:
            if not isinstance(words, list | tuple):
                raise ValueError("give a list, such as [Rscript, model.R]; no shell reads it")
            if any("\0" in str(word) for word in words):
                raise ValueError("an argument may not hold a null character")
            return [os.fspath(word) if isinstance(word, Path) else word for word in words]

        @field_validator("files", mode="before")
        @classmethod
        def _present(cls, given: Any) -> Any:
            files = given if isinstance(given, list) else [given]
            for path in files:
                if isinstance(path, Path) and not path.exists():
                    raise ValueError(f"{path} does not exist")
            return files

        @model_validator(mode="after")
        def _script_present(self) -> Self:
            """A study could otherwise be frozen without the hash of the system's code."""
            program, first, *_ = *self.run, ""
            for word, is_file in ((program, not _installed(program)), (first, _SCRIPT.fullmatch(first))):
                if is_file and not (self.folder / word).is_file():
                    raise ValueError(f"{self.folder / word} does not exist")
            return self

        @field_serializer("run")
        def _as_identity(self, words: list[str]) -> list[Any]:
            """An installed program counts by its name, since it lies elsewhere on each machine."""
            files = [self.folder / word if os.path.isfile(self.folder / word) else word for word in words]  # noqa: PTH113
            return [Path(words[0]).name if _installed(words[0]) else files[0], *files[1:]]

    @classmethod
    def configured(cls, options: Any) -> type[Self]:
        chosen = {"learns": options.fit, "deterministic": options.deterministic, "batch_size": options.batch}
        chosen["max_usd_per_case"] = options.max_usd_per_case
        return type(cls.__name__, (cls,), chosen)

    def arguments(self) -> Sequence[str | Path]:
        return list(self.options.run)

    def settings(self) -> Mapping[str, Any]:
        return dict(self.options.model_dump(mode="json", include={"options"})["options"])


def _installed(program: str) -> bool:
    return os.sep not in program or (Path(program).is_absolute() and Path(program).parent.name == "bin")


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("command", Submitted)
