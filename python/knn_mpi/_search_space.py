"""An estimator's fitted rows, measured as scikit-learn's metrics measure them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._index import Index

Array = NDArray[Any]


def _bits(rows: Any) -> Array:
    dense = rows.toarray() if hasattr(rows, "toarray") else rows
    bits = dense.astype(bool)
    if (bits != dense).any():
        raise ValueError(
            'metric="hamming" needs values of 0 and 1. Use scikit-learn\'s own class for others.'
        )
    return bits


def _longitude_and_latitude(rows: Array) -> Array:
    if rows.shape[1] != 2 or hasattr(rows, "toarray"):
        raise ValueError('metric="haversine" needs two dense columns: latitude, then longitude, in radians.')
    return np.degrees(rows[:, ::-1], dtype=np.float64)


@dataclass(frozen=True)
class _Metric:
    name: str
    rows: Callable[[Any], Any] | None = None
    #: How much of the index's distance is 1 of scikit-learn's. None is the number of columns.
    unit: float | None = 1


METRICS = {
    **dict.fromkeys(["euclidean", "l2"], _Metric("euclidean")),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], _Metric("manhattan")),
    **{name: _Metric(name) for name in ["chebyshev", "sqeuclidean", "cosine", "correlation"]},
    "hamming": _Metric("hamming", _bits, None),
    "haversine": _Metric("great-circle", _longitude_and_latitude, 180 / np.pi),
}


@contextmanager
def _in_estimators_terms() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error).replace(" with skip_invalid", "")) from None


class SearchSpace:
    """It pickles as its rows, and makes its index again when it is next asked."""

    @_in_estimators_terms()
    def __init__(self, rows: Any, metric: str, **options: Any) -> None:
        self._rows, self._metric, self._options = rows, METRICS[metric], options
        self._unit = self._metric.unit or rows.shape[1]
        # Rows that cannot be searched are refused by fit(), not by the first question.
        len(self._index)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    @cached_property
    def _index(self) -> Index:
        return Index(self._convert(self._rows), self._metric.name, **self._options)

    def _convert(self, rows: Any) -> Any:
        return rows if rows is None or self._metric.rows is None else self._metric.rows(rows)

    @_in_estimators_terms()
    def nearest(self, queries: Any, k: int) -> tuple[Array, Array]:
        distances, neighbors = self._index.search(self._convert(queries), k)
        distances /= self._unit
        return distances, neighbors

    @_in_estimators_terms()
    def within(self, queries: Any, radius: Array) -> tuple[Array, Array, Array]:
        """As Index.within(). `radius` is one for all, or one for each query."""
        # A little farther, since a change of unit rounds. What counts is the distance that the caller sees.
        reach = min(float(radius.max()) * self._unit * (1 + 1e-15), np.finfo(float).max)
        offsets, distances, neighbors = self._index.within(self._convert(queries), reach)
        distances /= self._unit
        kept = distances <= (radius.repeat(np.diff(offsets)) if radius.ndim else radius)
        return np.concatenate([[0], kept.cumsum()])[offsets], distances[kept], neighbors[kept]
