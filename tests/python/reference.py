"""Rows of small whole numbers, whose distances any float64 formula gets exactly, and the plain answers."""

import os

import numpy as np

BACKEND = os.environ.get("KNN_TEST_BACKEND", "cpu")


def whole(rows, columns, seed=0, top=9):
    return np.random.default_rng(seed).integers(top, size=(rows, columns)).astype(np.float32)


def distances_between(train, queries=None):
    """In a self-join, a row is infinitely far from itself."""
    asked = train if queries is None else queries
    table = np.sqrt(np.square(asked.astype(float)[:, None] - train.astype(float)).sum(2))
    if queries is None:
        np.fill_diagonal(table, np.inf)
    return table


def assert_nearest(found, table, k):
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    least = np.take_along_axis(table, order, 1)
    distances, neighbors = found
    assert (distances.dtype, neighbors.dtype) == (np.float64, np.int64)
    np.testing.assert_array_equal(neighbors, np.where(np.isinf(least), -1, order))
    np.testing.assert_array_equal(distances, least)
