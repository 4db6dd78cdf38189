"""The questions' options drawn together, with stops, and resumed on other ranks. Each seed is one case."""

import os

import numpy as np
import pytest
from mixes import KINDS, draw_case
from oracle import ROUNDED
from program import BACKEND, SANITIZED, knn
from stopping import resume, stop

METRICS = ["euclidean", "sqeuclidean", "inner-product", "manhattan", "chebyshev", "hamming", *ROUNDED]
# With 45 or more, each kind meets each metric.
SEEDS = int(os.environ.get("KNN_TEST_SEEDS", 10 if SANITIZED else 25))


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
