"""The calibration file: all that turns one model's scores into sets, and nothing about a patient."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harness.config.study import Share
from harness.errors import InputError
from harness.files import writing_atomically
from harness.inputs.settings import Options, validate

log = logging.getLogger("harness")

FORMAT = 1
"""Laboratories keep these files for years: raise it with any change that an older release would misread."""
MAX_BYTES = 1_000_000
STUDY_KEYS = ("images", "lines", "audit", "mask", "repetitions", "seed")
"""With the evidence condition: the settings that can change a model's scores."""


class Calibration(Options):
    calibration_format: int = Field(default=FORMAT, ge=1)
    alpha: Share
    rule: str
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]]
    """By class, in the task's order. A set holds each class that scores at or above its threshold."""
    subjects: int
    """How many it was calibrated on."""
    cautions: list[str] = []
    model: str
    identity: dict[str, Any]
    """The model's `use`, and hashes of its code and options."""
    development: str | None = None
    """For a fitted model: a hash of what it learnt from."""
    run: str | None = None
    """The run folder, relative to this file, if the model needs its development evidence, options or plugins."""
    unscored: list[str] = []
    """Classes to which the model gave no score."""
    columns: list[str] = []
    """For a model that is not fitted: those of the file that it read."""
    task: dict[str, Any]
    study: dict[str, Any]
    packages: dict[str, str]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(self.thresholds) < 2 or not isinstance(self.identity.get("use"), str):
            raise ValueError("it needs the thresholds of two or more classes, and the model's identity")
        others = set(self.study) - {*STUDY_KEYS, "evidence"}
        if others:
            raise ValueError(f"study: {min(others)!r} does not belong in a calibration")
        return self

    def warn(self) -> None:
        for caution in self.cautions:
            log.warning("%s", caution)
        always = [name for name, threshold in self.thresholds.items() if threshold == 0]
        if always:
            names = "every class" if len(always) == len(self.thresholds) else ", ".join(always)
            log.warning("Every set holds %s, for lack of a threshold at alpha %g.", names, self.alpha)


def read_calibration(path: Path) -> Calibration:
    values = _read(path)
    if values is None:
        raise InputError(f"{path} is no calibration; 'harness calibrate' writes one")
    format = values["calibration_format"]
    if format > FORMAT:
        raise InputError(f"{path} has the newer format {format}, and this release reads {FORMAT}; upgrade onco-harness")
    return validate(Calibration, values, str(path))


def _read(path: Path) -> dict[str, Any] | None:
    """What the file holds, if it is a calibration in any format."""
    try:
        with path.open("rb") as file:
            values = json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise InputError(f"the calibration {path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        return None
    return values if isinstance(values, dict) and isinstance(values.get("calibration_format"), int) else None


def write_calibration(calibration: Calibration, path: Path) -> None:
    if path.exists() and (path.is_dir() or _read(path) is None):
        raise InputError(f"to: {path} is no calibration, and would be overwritten")
    try:
        with writing_atomically(path) as draft:
            draft.write_text(calibration.model_dump_json(indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"to: {path} cannot be written: {error.strerror}") from None
