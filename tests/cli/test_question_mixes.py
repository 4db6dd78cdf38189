"""The questions' options drawn together, with stops, and resumed on other ranks. Each seed is one case."""

import os

import numpy as np
import pytest
from oracle import ROUNDED, Case
from program import BACKEND, SANITIZED, knn
from stopping import resume, stop

KINDS = ["within", "counts", "components", "nearest within", "nearest"]
METRICS = ["euclidean", "sqeuclidean", "inner-product", "manhattan", "chebyshev", "hamming", *ROUNDED]
# With 45 or more, each kind meets each metric.
SEEDS = int(os.environ.get("KNN_TEST_SEEDS", 10 if SANITIZED else 25))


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


def draw_case(random, kind, metric):
    def chance(share=0.4):
        return bool(random.random() < share)

    def draw_range(count):
        return range(random.integers(10), count - random.integers(10)) if chance(0.3) else None

    columns, skips = random.choice([3, 24]), chance()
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


def draw_resources(random):
    """Options, and ranks."""
    options = f"--backend {BACKEND} --split {random.choice(['train', 'queries', 'auto'])}"
    return f"{options} --chunk-rows {random.integers(20, 200)}", [None, 2, 3][random.integers(3)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_mix_gives_the_answer_of_numpy(seed):
    random = np.random.default_rng(seed)
    case = draw_case(random, KINDS[seed % len(KINDS)], METRICS[seed % len(METRICS)])
    question = case.write()
    # Lists of any length go round the queries twice, and may be stopped in either round.
    blocks = len(case.used_queries()) // 8 * (2 if seed % len(KINDS) == 0 else 1)
    stops = random.integers(3)
    for _ in range(stops):
        options, ranks = draw_resources(random)
        checkpoints = random.integers(1, blocks // stops - 1)
        stop(f"{question} {options} --resume --batch-rows 8 --checkpoint-seconds 0", checkpoints, ranks)
    options, ranks = draw_resources(random)
    pairs = resume(f"{question} {options}", ranks)
    case.check()
    assert pairs["total"] == len(case.used_rows()) * len(case.used_queries())
    assert (pairs["resumed"] > 0) == (stops > 0)
    knn(f"verify out.h5 --sample {random.choice([20, 1000])}", [None, None, 2][random.integers(3)])
