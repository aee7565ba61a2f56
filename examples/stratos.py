"""Validates the two models of the STRATOS guidance, and the built-in ones, on the GBSG patients. It needs no download.

    python examples/stratos.py

McLernon DJ and others. Annals of Internal Medicine 176 (2023), 105–114. The coefficients are those of its Cox models,
fitted again on the Rotterdam patients as its authors' code does. They give the five-year risk of recurrence
or death.
"""

import math

import harness

SIZES = ("up to 20 mm", "over 20 and up to 50 mm", "over 50 mm")


def spline(value, knots):
    """A value and its restricted cubic term, for three knots."""
    first, middle, last = knots
    cubes = [max(value - knot, 0) ** 3 for knot in knots]
    cubic = cubes[0] - (cubes[1] * (last - first) - cubes[2] * (middle - first)) / (last - middle)
    return value, cubic / (last - first) ** 2


class Basic(harness.Predictor):
    """Tumour size, positive nodes and grade."""

    deterministic = True
    survival_at_zero = 0.803805576
    coefficients = (0.341842290, 0.573554907, 0.303965118, -0.811166935, 0.361710072)

    def terms(self, case):
        size = SIZES.index(case.value("TUMOUR_SIZE"))
        nodes = spline(min(case.value("POSITIVE_NODES"), 19), (0, 1, 9))
        return [size == 1, size == 2, *nodes, case.value("GRADE") == 3]

    def predict(self, case):
        index = sum(coefficient * term for coefficient, term in zip(self.coefficients, self.terms(case), strict=True))
        return harness.Risk(1 - self.survival_at_zero ** math.exp(index))


class WithPgr(Basic):
    """The same with the progesterone receptor."""

    survival_at_zero = 0.760494885
    coefficients = (0.320448478, 0.554185982, 0.304993305, -0.819817548, 0.305189500, -0.002930416561, 0.012672408694)

    def terms(self, case):
        receptor = spline(min(case.value("PROGESTERONE_RECEPTOR_FMOL_L"), 1360), (0, 41, 486))
        return [*super().terms(case), *receptor]


STUDY = {
    "data": "rotterdam_gbsg",
    "model": [{"use": Basic, "name": "basic"}, {"use": WithPgr, "name": "with_pgr"}, "cox", "forest"],
    "baseline": "basic",
    "scoring": {"thresholds": [0.23, 0.5]},
    "out": "runs/stratos",
}

if __name__ == "__main__":
    results = harness.run(**STUDY)
    for score in results["scores"]:
        if score["view"] == "penalised" and score["value"] is not None:
            name = f"{score['metric']} {score.get('threshold', '')}"
            print(f"{score['model']:9} {name:18} {score['value']:.4f} ({score['low']:.4f} to {score['high']:.4f})")
    for test in results["added_value"]:
        print(f"{test['model']} added to {test['baseline']}: chi-squared {test['chi_squared']:.2f}")
    print(f"Report: {results.out / 'report.html'}")
