"""Small GEO files, and the real one where it is at hand."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT

HODGKIN = ROOT.parent / "shared/data/hodgkin"
needs_hodgkin = pytest.mark.skipif(not HODGKIN.is_dir(), reason="needs GSE132348 in ../shared/data/hodgkin")


def planted(rows=60, columns=30, classes=2, shift=2.0, seed=0):
    """Noise, except that each class after the first is higher in two columns of its own: 0 and 1, 2 and 3..."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % (classes + 1) % classes)
    return random.normal(8, 1, (rows, columns)) + shift * (np.arange(columns) // 2 + 1 == y[:, None]), y


def hodgkin_like(rows=45, columns=30, **settings):
    """Values, and the characteristics that `response_hodgkin` reads."""
    X, y = planted(rows, columns, **settings)
    facts = [
        {"gender": "MF"[n % 2], "age": 20 + n, "Stage": ["II A", "IV B", "III A"][n % 3], "lmr>2.1": "yes"}
        | {"interim pet response": ["negative", "positive"][label]}
        for n, label in enumerate(y)
    ]
    return X.round(2), facts


def soft(values, facts):
    lines = ["^SERIES = GSE1", *(f"!Series_sample_id = GSM{n}" for n in range(len(facts)))]
    for n, (row, known) in enumerate(zip(values, facts, strict=True)):
        lines += [f"^SAMPLE = GSM{n}", f"!Sample_platform_id = {known.get('platform', 'GPL1')}"]
        lines += [f"!Sample_characteristics_ch1 = {key}: {value}" for key, value in known.items()]
        lines += ["!sample_table_begin", "ID_REF\tVALUE", *(f"G{j}\t{value}" for j, value in enumerate(row))]
        lines += ["!sample_table_end"]
    return "\n".join(lines) + "\n"


def matrix(values, facts):
    """As in GEO, a sample that lacks a characteristic has its later ones moved up a line."""
    cells = [[f'"{key}: {value}"' for key, value in known.items()] for known in facts]
    lines = [["!Series_title", '"A study"']]
    for line in range(max(map(len, cells))):
        lines += [["!Sample_characteristics_ch1", *(own[line] if line < len(own) else '""' for own in cells)]]
    lines += [["!series_matrix_table_begin"], ['"ID_REF"', *(f'"GSM{n}"' for n in range(len(facts)))]]
    lines += [[f'"G{j}"', *map(str, column)] for j, column in enumerate(zip(*values, strict=True))]
    return "".join("\t".join(line) + "\n" for line in [*lines, ["!series_matrix_table_end"]])


def saved(text, name="GSE1_family.soft"):
    path = Path(name).absolute()
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
