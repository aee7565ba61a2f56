"""Places the names of a scatter plot's points, so that none can be taken for another point's."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

CHARACTER, HALF_LINE, RADIUS = 6.2, 7, 6
"""In pixels."""
_OFFSETS = sorted(
    ((side * dx, dy) for dx in (7, 20, 40) for dy in range(-96, 97, 8) for side in (1, -1)),
    key=lambda offset: (math.hypot(offset[0], offset[1] + 8), -offset[0]),
)


class Point(NamedTuple):
    x: float
    y: float
    top: float
    """Of its error bar."""
    bottom: float


class Label(NamedTuple):
    text: str
    x: float
    """Of the end that faces its point."""
    y: float
    leader: bool
    """Whether a line must join it to its point."""


class Box(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float

    def meets(self, other: "Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )

    def away(self, x: float, y: float) -> float:
        return math.hypot(max(self.left - x, 0, x - self.right), max(self.top - y, 0, y - self.bottom))


def box_of(label: Label, point: Point) -> Box:
    far = label.x + math.copysign(CHARACTER * len(label.text) + 4, label.x - point.x)
    return Box(min(label.x, far), max(label.x, far), label.y - HALF_LINE, label.y + HALF_LINE)


def place_labels(points: Sequence[Point], texts: Sequence[str], joined: int, width: int, height: int) -> list[Label]:
    """A label for each point. One that is not plainly nearest its own point gets a leader line.

    The first `joined` points lie on a staircase, which labels avoid as they do the bars.
    """
    bars = [Box(point.x - 1, point.x + 1, point.top, point.bottom) for point in points]
    for a, b in pairwise(sorted(points[:joined])):
        bars += [Box(a.x, b.x, a.y, a.y), Box(b.x, b.x, min(a.y, b.y), max(a.y, b.y))]
    labels: list[Label] = []
    boxes: list[Box] = []
    leaders: list[tuple[float, float]] = []
    for at, (point, text) in enumerate(zip(points, texts, strict=True)):
        others = [*points[:at], *points[at + 1 :]]
        best: tuple[float, Label] | None = None
        for dx, dy in _OFFSETS:
            reach = math.hypot(dx, dy + 8)
            if best and best[0] <= reach:
                break
            label = Label(text, point.x + dx, point.y + dy, False)
            box = box_of(label, point)
            own = box.away(point.x, point.y)
            nearest = min((box.away(p.x, p.y) for p in others), default=math.inf)
            label = label._replace(leader=own > 12 or nearest < 2 * own + RADIUS)
            line = _along(point, label)
            # The worst faults cost most: text on text, on a point or off the chart; then lines that mislead.
            cost = reach + 3000 * (sum(map(box.meets, boxes)) + (nearest < RADIUS) + (own < RADIUS))
            cost += 3000 * (box.left < 0 or box.right > width or box.top < 0 or box.bottom > height)
            cost += 200 * any(box.away(x, y) == 0 for x, y in leaders)
            cost += 200 * any(other.away(x, y) == 0 for x, y in line for other in boxes)
            cost += 100 * any(math.hypot(p.x - x, p.y - y) < RADIUS for x, y in line for p in others)
            cost += 60 * any(map(box.meets, bars)) + 30 * (nearest < own + 3) + 15 * label.leader
            cost += 25 * (label.leader and (own < 14 or abs(dx) < 10))  # too short to see, or hard by the bar
            if not best or cost < best[0]:
                best = cost, label
        assert best
        labels.append(best[1])
        boxes.append(box_of(best[1], point))
        leaders += _along(point, best[1])
    return labels


def _along(point: Point, label: Label) -> list[tuple[float, float]]:
    """Places on the leader line, outside the point itself."""
    length = math.hypot(label.x - point.x, label.y - point.y)
    shares = [step / length for step in range(RADIUS, int(length), 6)] if label.leader else []
    return [(point.x + share * (label.x - point.x), point.y + share * (label.y - point.y)) for share in shares]
