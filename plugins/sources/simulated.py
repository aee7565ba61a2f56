"""A seeded cohort of invented patients whose true risk is known."""

from datetime import date
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

import harness

Floats = NDArray[np.float64]

MAX_IMAGED = 5000

# Median days to progression, and from then to death, at average risk; and the regimens of lines 1 and 2.
_CANCERS = {
    "breast": (900, 800, ["anthracycline and taxane", "aromatase inhibitor"], "capecitabine"),
    "lung": (220, 200, ["platinum doublet", "platinum doublet and pembrolizumab"], "docetaxel"),
}
_WELLBEING = [
    "Feels well, walks daily and still works. Appetite is good.",
    "Some tiredness but manages at home. Weight is stable.",
    "Tires easily and has lost weight. Needs help with shopping.",
    "Frail, breathless at rest and in pain. Marked weight loss.",
]


class Simulated(harness.Source):
    """Invented breast and lung patients with lines of therapy, labs, notes and a known true risk."""

    class Options(harness.Source.Options):
        subjects: int = Field(default=1000, ge=1, le=2_000_000)
        """How many of each cancer."""
        cancer: Literal["breast", "lung", "both"] = "both"
        """Which cancers to simulate."""
        seed: int = Field(default=0, ge=0)
        """Another seed gives other patients."""
        images: bool = False
        """Also write a slide and a CT series for each patient, under `runs/simulated-images`."""
        image_risk: float | None = Field(default=None, ge=0, le=3)
        """Draw the images from a trait that no row shows, with this log hazard ratio per standard deviation."""

        @model_validator(mode="after")
        def _few_enough(self) -> Self:
            if self.images and self.subjects > MAX_IMAGED:
                raise ValueError(f"with images, subjects can be at most {MAX_IMAGED:,}")
            if self.image_risk is not None and not self.images:
                raise ValueError("image_risk needs images: true")
            return self

    def load(self) -> harness.Dataset:
        cancers = [name for name in _CANCERS if self.options.cancer in (name, "both")]
        cohorts = [_Cohort(name, self.options) for name in cancers]
        return harness.Dataset(
            events=pl.concat((rows for cohort in cohorts for rows in cohort.rows), how="diagonal"),
            subjects=pl.concat(pl.DataFrame({"subject_id": c.ids, "true_risk": c.risk}) for c in cohorts),
            simulated=True,
            notes=("These patients are simulated. The results test the tools, and say nothing about real care.",),
        )


class _Cohort:
    """One cancer's patients. Days count from the start of line 1, and `risk` is the log hazard ratio."""

    def __init__(self, cancer: str, options: Simulated.Options) -> None:
        size = options.subjects
        seed = options.seed
        self.cancer = cancer
        self.size = size
        self.images = options.images
        self.image_risk = options.image_risk
        self.random = np.random.default_rng([seed, list(_CANCERS).index(cancer)])
        self.ids = f"simulated-{cancer}-" + pl.int_range(1, size + 1, eager=True).cast(pl.String)
        self.start = (date(2014, 1, 1) - date(1970, 1, 1)).days + self.random.integers(0, 2555, size)
        self.rows: list[pl.DataFrame] = []
        self.risk = self._before_treatment()
        self._after_treatment()

    def _before_treatment(self) -> Floats:
        random = self.random
        size = self.size
        breast = self.cancer == "breast"
        age = random.normal(58 if breast else 67, 11, size).clip(25, 92)
        stage = random.choice(4, size, p=[0.2, 0.35, 0.25, 0.2] if breast else [0.1, 0.15, 0.3, 0.45])
        frailty = random.normal(size=size)
        burden = random.normal(size=size)
        grade = random.integers(0, 3, size)
        diagnosed = -random.integers(14, 60, size)

        self._add("MEDS_BIRTH", -age * 365.25)
        self._add("SEX", None, text=_pick(["female", "male"], random.random(size) < (0.01 if breast else 0.55)))
        self._add(f"DIAGNOSIS//{self.cancer}", diagnosed)
        self._add("STAGE", diagnosed + 3, text=_pick(["I", "II", "III", "IV"], stage))
        self._add("ECOG", -random.integers(1, 14, size), number=self._level(frailty, 0.8), keep=self._share(0.85))
        for day in (diagnosed, -random.integers(1, 10, size)):
            labs = {
                "albumin_g_dl": (3.9 - 0.3 * frailty + random.normal(0, 0.3, size)).round(1),
                "haemoglobin_g_dl": (12.8 - 0.6 * burden + random.normal(0, 1.2, size)).round(1),
                "ldh_u_l": np.exp(5.4 + 0.3 * burden + random.normal(0, 0.15, size)).round(),
                "sodium_mmol_l": random.normal(139, 3, size).round(),
            }
            for name, value in labs.items():
                self._add(f"LAB//{name}", day, number=value, keep=self._share(0.9))
        note = "Seen in clinic to plan treatment. " + _pick(_WELLBEING, self._level(frailty, 0.4))
        self._add("NOTE//oncology", -random.integers(1, 14, size), text=note)

        # A biopsy is dated when it was taken. One report in five is signed out after treatment has begun.
        signed = np.where(self._share(0.2), random.integers(1, 21, size), diagnosed + 7)
        differentiation = _pick(["well", "moderately", "poorly"], grade)
        report = "Core biopsy shows invasive carcinoma, " + differentiation + " differentiated, without necrosis."
        self._add("REPORT//pathology", diagnosed, text=report, available=signed, modality="pathology")
        extent = _pick(["A small", "A moderate", "A large", "A very large"], self._level(burden, 0.6))
        scan = extent + " volume of disease is seen on computed tomography of the chest and abdomen."
        scanned = self._share(0.75)
        self._add("REPORT//radiology", diagnosed + 5, text=scan, keep=scanned, modality="radiology")
        risk = 0.015 * (age - 62) + 0.45 * (stage - 1.7) + 0.45 * frailty + 0.35 * burden + 0.3 * (grade - 1)
        if self.images:
            from .simulated_images import write_images

            if self.image_risk is not None:
                trait = random.normal(size=size)
                grade = np.digitize(trait, [-0.43, 0.43])
                burden = trait
                risk = risk + self.image_risk * trait
            slides, scans = write_images(self.ids, grade, burden, scanned)
            self._add("SLIDE", diagnosed, available=signed, modality="pathology", path=slides)
            self._add("CT", diagnosed + 5, keep=scanned, modality="radiology", path=scans)
        return np.asarray(risk, dtype=np.float64)

    def _after_treatment(self) -> None:
        random = self.random
        size = self.size
        to_progression, to_death, first_regimens, second_regimen = _CANCERS[self.cancer]

        def wait(median: float) -> Floats:
            return np.asarray(np.ceil(random.exponential(median / np.log(2), size) * np.exp(-self.risk)))

        progression = wait(to_progression)
        death = np.minimum(progression + wait(to_death), wait(6 * to_progression))
        followed = np.minimum(random.integers(365, 3650, size), np.ceil(random.exponential(6000, size)))
        end = np.minimum(death, followed)

        regimen = _pick(first_regimens, self._share(0.5))
        self._add("LINE_OF_THERAPY", np.zeros(size), number=np.ones(size), text=regimen)
        second = _pick([second_regimen], np.zeros(size))
        self._add("LINE_OF_THERAPY", progression, number=np.full(size, 2.0), text=second, keep=progression < end)
        self._add("MEDS_DEATH", death, keep=death <= followed)
        self._add("LAST_CONTACT", followed, keep=death > followed)

        # These rows give the outcome away. The gate must hold them back.
        self._add("LAB//albumin_g_dl", np.ceil(end * 0.9), number=np.where(death <= followed, 2.4, 4.0))
        verdict = _pick(["Addendum: disease controlled.", "Addendum: early progression."], progression < to_progression)
        self._add("NOTE//oncology", np.full(size, -1), text=verdict, available=end)

    def _add(
        self,
        code: str,
        day: Any,
        *,
        number: Any = None,
        text: pl.Series | None = None,
        available: Any = None,
        keep: Any = True,
        modality: str = "ehr",
        path: pl.Series | None = None,
    ) -> None:
        def dated(days: Any) -> pl.Expr:
            return pl.lit(None if days is None else pl.Series((self.start + days).astype(np.int32))).cast(pl.Date)

        rows = self.ids.to_frame("subject_id").with_columns(
            time=dated(day),
            code=pl.lit(code),
            numeric_value=pl.lit(None if number is None else pl.Series(number)).cast(pl.Float64),
            text_value=pl.lit(text).cast(pl.String),
            available_time=dated(available),
            modality=pl.lit(modality),
        )
        self.rows.append((rows if path is None else rows.with_columns(path=path)).filter(keep))

    def _share(self, share: float) -> NDArray[np.bool_]:
        return self.random.random(self.size) < share

    def _level(self, trait: Floats, noise: float) -> NDArray[np.intp]:
        """A noisy grade, from 0 to 3, of a hidden trait."""
        return np.digitize(trait + self.random.normal(0, noise, self.size), [-0.5, 0.5, 1.3])


def _pick(choices: list[str], index: Any) -> pl.Series:
    return pl.Series(choices).gather(np.asarray(index, dtype=np.uint32))
