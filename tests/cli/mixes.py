"""Questions whose options are drawn at random."""

import numpy as np
from oracle import ROUNDED, Case

KINDS = ["within", "counts", "components", "nearest within", "nearest"]


def draw_rows(random, metric, count, columns, spoil):
    if metric == "hamming":
        return random.integers(0, 256, (count, columns), np.uint8)
    if metric == "great-circle":
        rows = random.uniform([-360, -90], [360, 90], (count, 2))
    elif metric in ROUNDED:
        rows = random.standard_normal((count, columns))
    else:
        rows = random.integers(-4, 5, (count, columns)).astype(np.float32)
        rows[random.integers(count, size=8)] = rows[0]
    if spoil:
        rows[random.integers(count, size=3), 0] = [np.nan, np.inf, -np.inf]
        rows[random.integers(count)] = 0
    return rows


def draw_radius(random, case):
    """A distance that occurs. Where rounding could decide, one between two that do."""
    distances = np.sort(case.table(), axis=None)
    distances = distances[np.isfinite(distances)]
    share = random.uniform(0.002, 0.02) if case.min_size else random.uniform(0, 0.6) ** 2
    radius = distances[int(share * len(distances))]
    return abs(radius + distances[distances > radius + 1e-9][0]) / 2 if case.metric in ROUNDED else radius


def draw_case(random, kind, metric, widths=(3, 24)):
    def chance(share=0.4):
        return bool(random.random() < share)

    def draw_range(count):
        return range(random.integers(10), count - random.integers(10)) if chance(0.3) else None

    columns, skips = random.choice(widths), chance()
    case = Case(draw_rows(random, metric, 150, columns, skips), metric=metric, skip_invalid=skips)
    case.train_rows = draw_range(150)
    if kind == "components":
        case.min_size = random.choice([1, 3])
    elif chance():
        case.query, case.query_rows = draw_rows(random, metric, 70, columns, skips), draw_range(70)
    else:
        case.include_self, case.query_rows = chance(), draw_range(random.choice([70, 150]))
    if "euclidean" in metric and chance():
        case.box = 9
    if chance(0.5):
        names = np.array(["ox", "cat", "emu", "gnu"]) if chance() else np.array([7, -2, 0, 2**40])
        case.group = random.choice(["same", "other"])
        case.train_groups = random.choice(names, 150, p=[0.68, 0.3, 0.02, 0])
        case.query_groups = None if case.query is None else random.choice(names, 70)
    if kind.startswith("nearest"):
        case.k, case.kth_only = random.integers(1, 12), chance(0.3)
    if kind != "nearest":
        case.count = kind == "counts"
        case.radii = tuple(sorted(draw_radius(random, case) for _ in range(3 if case.count else 1)))
    return case
