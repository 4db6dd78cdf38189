"""The index, and the search that needs none."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from . import _arguments as check
from . import _native
from ._comm import Transport, agreed
from ._groups import Groups, Labels
from ._progress import Progress, Show, shown
from ._rows import HOST, Home, as_rows

Backend = Literal["auto", "cuda", "opencl", "cpu"]
Group = Literal["same", "other"] | None
_GROUPINGS = (None, "same", "other")


class Index:
    """Rows that stay prepared for searching, on a GPU if there is one.

    Args:
        train: The rows: a 2-D array or nested lists; a tensor on a GPU; or anything with `shape`, `dtype`
            and row slices, which is read when it is needed and must not change meanwhile.
        metric: "euclidean", "sqeuclidean", "cosine", "correlation", "inner-product", "manhattan",
            "chebyshev", "hamming" or "great-circle".
        box: The period of every column, or of each one, with 0 for an open column.
        groups: A label for each row, for questions that pass `group`.
        backend: "auto", "cuda", "opencl" or "cpu".
        comm: An mpi4py communicator. Every call is then collective: each rank passes its own rows, numbered
            in rank order, and its own queries, and gets those queries' answers.
        skip_invalid: A row or query with NaN or infinity, or without the direction that the metric needs,
            is nobody's neighbour and has none. Otherwise it is an error.
        device: The GPU's number. By default that on which `train` lies, or else the first.
        threads: By default, the cores that the process may use.
        memory, device_memory: Budgets, in bytes or as "8G". Rows that do not fit are streamed.
        copy: False uses an array where it lies, so it must not change. The first search checks it.

    >>> index = Index([[0, 0], [3, 4]])
    >>> index.add([[3, 1]])
    >>> len(index), index.search([[3, 0]], k=2)[1].tolist()
    (3, [[2, 0]])
    """

    #: How the last question went.
    statistics: _native.Statistics | None

    def __init__(
        self,
        train: Any,
        metric: str = "euclidean",
        box: float | Sequence[float] | None = None,
        groups: Any = None,
        backend: Backend = "auto",
        comm: Any = None,
        *,
        skip_invalid: bool = False,
        device: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        device_memory: int | str | None = None,
        copy: bool = True,
    ) -> None:
        def read_options() -> _native.Options:
            options = _native.Options()
            options.metric, options.backend = check.text(metric, "metric"), check.text(backend, "backend")
            options.box = [] if box is None else check.numbers(box, "box")
            options.device = None if device is None else check.whole(device, "device", 31)
            options.threads = None if threads is None else check.whole(threads, "threads", 31)
            options.memory = check.size(memory, "memory")
            options.device_memory = check.size(device_memory, "device_memory")
            options.skip_invalid, options.copy = bool(skip_invalid), bool(copy)
            return options

        self._transport = None if comm is None else Transport.beside(comm)
        self._copies = copy
        self.statistics = None
        options = agreed(self._transport, read_options)
        known = Groups(self._transport)
        rows = self._labelled(train, "train", groups, known)
        self._native = _native.Index.open(rows, options, self._transport)
        self._hold(train, rows, known)

    def _labelled(self, value: Any, name: str, groups: Any, known: Groups) -> _native.Rows:
        def read() -> tuple[_native.Rows, Labels | None]:
            rows = as_rows(value, name)
            return rows, None if groups is None else Labels(groups, rows.count)

        rows, labels = agreed(self._transport, read)
        known.learn(labels)
        if labels is not None:
            rows.set_groups(known.numbers(labels))
        return rows

    def _hold(self, train: Any, rows: _native.Rows, known: Groups) -> None:
        self._home, self._groups = Home(train, rows), known
        self._borrowed = [] if self._copies else [rows]

    def __len__(self) -> int:
        return self._native.size

    @property
    def columns(self) -> int:
        return self._native.columns

    def add(self, rows: Any, groups: Any = None) -> None:
        """Appends rows, which are numbered after the others. If it raises, none has been added."""
        added = self._labelled(rows, "rows", groups, self._groups)
        if not self._copies:
            self._borrowed.append(added)
        self._native.add(added)

    def reset(self, train: Any, groups: Any = None) -> None:
        """Replaces all rows, and keeps the device and its memory."""
        known = Groups(self._transport)
        rows = self._labelled(train, "train", groups, known)
        self._native.reset(rows)
        self._hold(train, rows, known)

    def _asking(
        self, queries: Any, groups: Any, group: Group, include_self: bool, show: Show | None
    ) -> tuple[_native.Asking, Home]:
        if group not in _GROUPINGS:
            raise ValueError(f'group must be "same", "other" or None, not {group!r}.')
        if groups is not None and (group is None or queries is None):
            raise ValueError(
                'groups is for queries, together with group="same" or "other". '
                "A self-join has those of the index."
            )
        rows = None if queries is None else as_rows(queries, "queries")
        if rows is not None and groups is not None:
            rows.set_groups(self._groups.numbers(Labels(groups, rows.count)))
        home = self._home if rows is None else HOST if rows.device < 0 else Home(queries, rows)
        return _native.Asking(rows, _GROUPINGS.index(group), bool(include_self), show), home

    def _collect(
        self,
        ask: Callable[..., tuple[Any, ...]],
        arguments: Callable[[], tuple[Any, ...]],
        asked: tuple[Any, Any, Group, bool],
        progress: Progress,
    ) -> tuple[Any, ...]:
        with shown(progress) as show:
            (asking, home), checked = agreed(
                self._transport, lambda: (self._asking(*asked, show), arguments())
            )
            arrays = ask(asking, *checked)
        self.statistics = asking.statistics
        return tuple(map(home.adopt, arrays))

    def search(
        self,
        queries: Any = None,
        k: int = 10,
        radius: float | None = None,
        groups: Any = None,
        group: Group = None,
        *,
        include_self: bool = False,
        progress: Progress = False,
    ) -> tuple[Any, Any]:
        """Each query's k nearest rows: `distances` (float64) and `neighbors` (int64), both queries × k.

        Each list ascends by distance, then by row number. One with fewer than k eligible rows is padded with
        row -1 at infinity. Queries on a GPU get their answers there.

        Args:
            queries: As `train`. None searches for the index's own rows, and leaves each out of its own list.
            radius: Only rows at this distance or less are eligible.
            groups: A label for each query.
            group: Only rows whose label is the "same" as the query's, or an "other", are eligible.
            include_self: Lets a row of a self-join be its own neighbour.
            progress: True shows a bar. A function is called with the share that is done.

        >>> index = Index([[0], [1], [5]], groups=["a", "a", "b"])
        >>> index.search(k=1)[1].tolist(), index.search(k=1, group="other")[1].tolist()
        ([[1], [0], [1]], [[2], [2], [1]])
        """
        with shown(progress) as show:

            def prepare() -> tuple[_native.Asking, Home, Any, Any]:
                asking, home = self._asking(queries, groups, group, include_self, show)
                if radius is not None:
                    asking.set_radius(check.number(radius, "radius"))
                # The library refuses a k beyond the rows, so no memory is asked for one.
                shape = (self._native.query_count(asking), k if 1 <= check.whole(k, "k") <= len(self) else 0)
                return asking, home, home.empty(shape, np.float64), home.empty(shape, np.int64)

            asking, home, distances, neighbors = agreed(self._transport, prepare)
            self._native.search_into(asking, k, distances, neighbors)
        self.statistics = asking.statistics
        return home.adopt(distances), home.adopt(neighbors)

    def within(
        self,
        queries: Any,
        radius: float,
        groups: Any = None,
        group: Group = None,
        *,
        include_self: bool = False,
        progress: Progress = False,
    ) -> tuple[Any, Any, Any]:
        """All rows at a distance of at most `radius`: `offsets`, `distances` and `neighbors`.

        The list of query i is the entries from offsets[i] up to offsets[i + 1]. The rest is as in search().

        >>> [array.tolist() for array in Index([[0], [1], [5]]).within([[0.5], [9]], 1)]
        [[0, 2, 2], [0.5, 0.5], [0, 1]]
        """
        asked = (queries, groups, group, include_self)
        offsets, distances, neighbors = self._collect(
            self._native.within, lambda: (check.number(radius, "radius"),), asked, progress
        )
        return offsets, distances, neighbors

    def count(
        self,
        queries: Any,
        radius: float | Sequence[float],
        groups: Any = None,
        group: Group = None,
        *,
        include_self: bool = False,
        progress: Progress = False,
    ) -> Any:
        """How many rows within() would find: (queries,) for one radius, (queries, radii) for several.

        >>> Index([[0], [1], [5]]).count(None, [1, 4]).tolist()
        [[1, 1], [1, 2], [0, 1]]
        """

        def ask(asking: _native.Asking, radii: list[float]) -> tuple[Any]:
            counts = self._native.count(asking, radii)
            return (counts.reshape(-1, len(radii)) if np.ndim(radius) else counts,)

        return self._collect(
            ask, lambda: (check.numbers(radius, "radius"),), (queries, groups, group, include_self), progress
        )[0]

    def components(
        self, radius: float, min_size: int = 1, group: Group = None, *, progress: Progress = False
    ) -> Any:
        """For each row, the lowest row that it reaches by steps of at most `radius`.

        It is -1 where that set has fewer than `min_size` rows. With `group`, a step stays within a group, or
        leaves it.

        >>> Index([[0], [9], [1], [2]]).components(1, min_size=2).tolist()
        [0, -1, 0, 0]
        """
        return self._collect(
            lambda *arguments: (self._native.components(*arguments),),
            lambda: (check.number(radius, "radius"), check.whole(min_size, "min_size")),
            (None, None, group, False),
            progress,
        )[0]


_INDEX_KEYWORDS = frozenset(inspect.signature(Index.__init__).parameters)


def search(
    train: Any, queries: Any = None, k: int = 10, *, query_groups: Any = None, **keywords: Any
) -> tuple[Any, Any]:
    """Searches once, without copying `train`. It takes the keywords of both Index and Index.search.

    `groups` are the labels of `train`, and `query_groups` those of `queries`.

    >>> search([[1, 0], [1, 1], [0, 1]], [[0, 5]], k=2, metric="cosine")[1].tolist()
    [[2, 1]]
    """
    of_index = {name: keywords.pop(name) for name in _INDEX_KEYWORDS & keywords.keys()}
    of_index.setdefault("copy", False)
    return Index(train, **of_index).search(queries, k, groups=query_groups, **keywords)
