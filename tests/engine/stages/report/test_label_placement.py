from itertools import combinations

import numpy as np
import pytest

from harness.stages.report.label_placement import Point, box_of, place_labels


@pytest.mark.parametrize("seed", range(30))
def test_a_label_is_plainly_nearest_its_own_point_or_is_joined_to_it(seed):
    random = np.random.default_rng(seed)
    spots = random.normal([190, 135], random.choice([1, 8, 40]), (int(random.integers(2, 8)), 2))
    points = [Point(x, y, y - 30, y + 30) for x, y in spots]
    labels = place_labels(points, [f"model {n} (50%)" for n in range(len(points))], 2, 380, 270)
    boxes = [box_of(label, point) for label, point in zip(labels, points, strict=True)]
    assert not any(a.meets(b) for a, b in combinations(boxes, 2))
    for at, (label, box) in enumerate(zip(labels, boxes, strict=True)):
        distances = [box.away(x, y) for x, y in spots]
        assert min(distances) > 5
        assert label.leader or 2 * distances[at] < min(np.delete(distances, at))
