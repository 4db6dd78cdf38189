"""scikit-learn's neighbour estimators, with the exact search in place of theirs.

Each is a subclass of scikit-learn's, with its arguments and methods, and also takes `backend` and `device` as
knn_mpi.Index does. `algorithm` and `leaf_size` have no effect, and n_jobs=None uses every core.

>>> KNeighborsClassifier(n_neighbors=1).fit([[0], [9]], ["near", "far"]).predict([[2]]).tolist()
['near']
"""

from itertools import pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _arguments as check
from ._index import Backend
from ._search_space import METRICS, Array, SearchSpace

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestNeighbors"]

_NAMES_FOR_TREES = {"infinity": "chebyshev", "p": "minkowski"}


class _ExactSearch(BaseEstimator):
    """scikit-learn's votes and graphs all call kneighbors() or radius_neighbors(), so only those differ."""

    algorithm: str
    metric: str

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _fit(self, X: Any, y: Any = None) -> Any:
        # Any other algorithm would build a tree that nothing uses.
        asked = self.algorithm, self.metric
        self.algorithm, self.metric = "brute", _NAMES_FOR_TREES.get(self.metric, self.metric)
        try:
            super()._fit(X, y)
        finally:
            self.algorithm, self.metric = asked
        # Precomputed distances leave nothing to search.
        self._space = None if self.metric == "precomputed" else self._open()
        return self

    def _open(self) -> SearchSpace:
        if self.effective_metric_ not in METRICS or self.effective_metric_params_.keys() - {"p"}:
            raise ValueError(
                f"knn_mpi has no metric {self.effective_metric_!r} with {self.effective_metric_params_}. Use "
                f"{', '.join(METRICS)}, or minkowski with p of 1, 2 or inf; or scikit-learn's own class."
            )
        # Under "brute", the classifier would vote by a search of its own.
        self._fit_method = "knn_mpi"
        rows = self._fit_X if issparse(self._fit_X) else np.asarray(self._fit_X)
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        return SearchSpace(
            rows, self.effective_metric_, backend=self.backend, device=self.device, threads=threads
        )

    def _queries(self, X: Any) -> Any:
        return None if X is None else validate_data(self, X, accept_sparse="csr", reset=False)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """As in scikit-learn. Of rows at the same distance, the earlier comes first."""
        check_is_fitted(self)
        if self._space is None:
            return super().kneighbors(X, n_neighbors, return_distance)
        k = check.whole(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        most = self.n_samples_fit_ - (X is None)
        if not 1 <= k <= most:
            raise ValueError(f"n_neighbors is {k}, and must be from 1 to the {most} rows that can be found.")
        found = self._space.nearest(self._queries(X), k)
        return found if return_distance else found[1]


def _pieces(values: Array, offsets: Array) -> Array:
    return np.fromiter((values[first:end] for first, end in pairwise(offsets)), object, len(offsets) - 1)


class NearestNeighbors(_ExactSearch, neighbors.NearestNeighbors):
    """The nearest rows, those within a radius, and the graphs of both.

    >>> NearestNeighbors().fit([[0], [1], [5]]).radius_neighbors([[4]], 3)[1][0].tolist()
    [2, 1]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: Backend = "auto",
        device: int | None = None,
    ) -> None:
        self._keep(locals())

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """As in scikit-learn. The lists are always sorted."""
        check_is_fitted(self)
        if self._space is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        radii = np.asarray(self.radius if radius is None else radius, float)
        offsets, distances, found = self._space.within(self._queries(X), radii)
        lists = _pieces(found, offsets)
        return (_pieces(distances, offsets), lists) if return_distance else lists


class KNeighborsTransformer(_ExactSearch, neighbors.KNeighborsTransformer):
    """The sparse graph of the nearest rows, for pipelines and for scanpy.

    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: Backend = "auto",
        device: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Each row comes first in its own list, even among equal rows, as scanpy and UMAP assume."""
        self.fit(X)
        rows, others = self.n_samples_fit_, self.n_neighbors - (self.mode == "connectivity")
        if self._space is None or others == 0:
            return self.transform(X)
        graph = self.kneighbors_graph(None, others, self.mode)
        starts = graph.indptr[:-1]
        values = np.insert(graph.data, starts, self.mode == "connectivity")
        columns = np.insert(graph.indices, starts, np.arange(rows))
        return type(graph)((values, columns, np.arange(rows + 1) * (others + 1)), shape=graph.shape)


class KNeighborsClassifier(_ExactSearch, neighbors.KNeighborsClassifier):
    """A vote among the nearest rows."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: Backend = "auto",
        device: int | None = None,
    ) -> None:
        self._keep(locals())


class KNeighborsRegressor(_ExactSearch, neighbors.KNeighborsRegressor):
    """The mean target of the nearest rows.

    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0]]).tolist()
    [15.0]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: Backend = "auto",
        device: int | None = None,
    ) -> None:
        self._keep(locals())
