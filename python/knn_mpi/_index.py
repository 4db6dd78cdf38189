"""The index, and the search that needs none."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np

from . import _native
from ._comm import Transport, agreed
from ._progress import Progress, shown
from ._rows import HOST, Home, as_rows

Backend = Literal["auto", "cuda", "opencl", "cpu"]


def _whole(value: SupportsIndex, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    number = operator.index(value)
    if abs(number) >= 2 ** (31 if name in ("device", "threads") else 63):
        raise ValueError(f"{name} is {number}, which is too large.")
    return number


def _numbers(value: float | Sequence[float], name: str) -> list[float]:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1:
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}.")
    return array.astype(float).reshape(-1).tolist()


def _text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}.")
    return value


def _size(value: int | str | None, name: str) -> int | None:
    if value is None:
        return None
    return _native.parse_size(name, value) if isinstance(value, str) else _whole(value, name)


class Index:
    """Rows that stay prepared for searching, on a GPU if there is one.

    Args:
        train: The rows: a 2-D array or nested lists; a tensor on a GPU; or anything with `shape`, `dtype`
            and row slices, which is read when it is needed and must not change meanwhile.
        metric: "euclidean", "sqeuclidean", "cosine", "inner-product", "manhattan", "chebyshev" or "hamming".
        box: The period of every column, or of each one, with 0 for an open column.
        backend: "auto", "cuda", "opencl" or "cpu".
        comm: An mpi4py communicator. Every call is then collective: each rank passes its own rows, numbered
            in rank order, and its own queries, and gets those queries' answers.
        device: The GPU's number. By default that on which `train` lies, or else the first.
        threads: By default, the cores that the process may use.
        memory, device_memory: Budgets, in bytes or as "8G". Rows that do not fit are streamed.
        copy: False uses an array where it lies, so it must not change. The first search checks it.

    >>> index = Index([[0, 0], [3, 4]])
    >>> index.add([[3, 1]])
    >>> len(index), index.search([[3, 0]], k=2)[1].tolist()
    (3, [[2, 0]])
    """

    #: How the last call went.
    statistics: _native.Statistics | None

    def __init__(
        self,
        train: Any,
        metric: str = "euclidean",
        box: float | Sequence[float] | None = None,
        *,
        backend: Backend = "auto",
        comm: Any = None,
        device: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        device_memory: int | str | None = None,
        copy: bool = True,
    ) -> None:
        def read_options() -> _native.Options:
            options = _native.Options()
            options.metric, options.backend = _text(metric, "metric"), _text(backend, "backend")
            options.box = [] if box is None else _numbers(box, "box")
            options.device = None if device is None else _whole(device, "device")
            options.threads = None if threads is None else _whole(threads, "threads")
            options.memory = _size(memory, "memory")
            options.device_memory = _size(device_memory, "device_memory")
            options.copy = bool(copy)
            return options

        self._transport = None if comm is None else Transport.beside(comm)
        self._copies = copy
        self.statistics = None
        options = agreed(self._transport, read_options)
        self._refill(
            train, lambda rows: setattr(self, "_native", _native.Index.open(rows, options, self._transport))
        )

    _native: _native.Index

    def _refill(self, train: Any, fill: Callable[[_native.Rows], None]) -> None:
        rows = agreed(self._transport, lambda: as_rows(train, "train"))
        fill(rows)
        self._home = Home(train, rows)
        self._borrowed = [] if self._copies else [rows]

    def __len__(self) -> int:
        return self._native.size

    @property
    def columns(self) -> int:
        return self._native.columns

    def add(self, rows: Any) -> None:
        """Appends rows, which are numbered after the others. If it raises, none has been added."""
        added = agreed(self._transport, lambda: as_rows(rows, "rows"))
        self._native.add(added)
        if not self._copies:
            self._borrowed.append(added)

    def reset(self, train: Any) -> None:
        """Replaces all rows, and keeps the device and its memory."""
        self._refill(train, self._native.reset)

    def search(
        self, queries: Any = None, k: int = 10, *, include_self: bool = False, progress: Progress = False
    ) -> tuple[Any, Any]:
        """Each query's k nearest rows: `distances` (float64) and `neighbors` (int64), both queries × k.

        Each list ascends by distance, then by row number. Queries on a GPU get their answers there.

        Args:
            queries: As `train`. None searches for the index's own rows, and leaves each out of its own list.
            include_self: Lets a row of such a self-join be its own neighbour.
            progress: True shows a bar. A function is called with the share that is done.

        >>> Index([[0], [1], [5]]).search(k=1)[1].tolist()
        [[1], [0], [1]]
        """
        with shown(progress) as show:

            def prepare() -> tuple[_native.Asking, Home, Any, Any]:
                rows = None if queries is None else as_rows(queries, "queries")
                home = self._home if rows is None else HOST if rows.device < 0 else Home(queries, rows)
                asking = _native.Asking(rows, bool(include_self), show)
                # The library refuses a k beyond the rows. No memory is asked for one.
                width = k if 1 <= _whole(k, "k") <= len(self) else 0
                shape = (self._native.query_count(asking), width)
                return asking, home, home.empty(shape, np.float64), home.empty(shape, np.int64)

            asking, home, distances, neighbors = agreed(self._transport, prepare)
            self._native.search_into(asking, operator.index(k), distances, neighbors)
        self.statistics = asking.statistics
        return home.adopt(distances), home.adopt(neighbors)


_INDEX_KEYWORDS = frozenset(inspect.signature(Index.__init__).parameters)


def search(train: Any, queries: Any = None, k: int = 10, **keywords: Any) -> tuple[Any, Any]:
    """Searches once, without copying `train`. It takes the keywords of both Index and Index.search.

    >>> search([[1, 0], [1, 1], [0, 1]], [[0, 5]], k=2, metric="cosine")[1].tolist()
    [[2, 1]]
    """
    of_index = {name: keywords.pop(name) for name in _INDEX_KEYWORDS & keywords.keys()}
    return Index(train, **{"copy": False} | of_index).search(queries, k, **keywords)
