from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str

def parse_size(name: str, text: str, /) -> int: ...
def on_device(device: int, shape: Sequence[int], host: NDArray[Any], /) -> Any: ...

class Rows:
    @staticmethod
    def of_array(array: Any, is_bfloat16: bool = False) -> Rows: ...
    @staticmethod
    def of_reader(count: int, example: Rows, fill: Callable[[int, int, memoryview], None], /) -> Rows: ...
    def set_groups(self, groups: NDArray[np.int32], /) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def device(self) -> int: ...

class Options:
    metric: str
    box: list[float]
    skip_invalid: bool
    backend: str
    device: int | None
    threads: int | None
    memory: int | None
    device_memory: int | None
    copy: bool

class Statistics:
    """How a question went. Under a communicator, on this rank."""

    device: str
    filter: str
    resident: bool
    by_trees: bool
    scan_seconds: float
    read_wait_seconds: float
    longest_launch_seconds: float
    reranked_pairs: int
    pruned_pairs: float
    skipped_rows: int
    skipped_queries: int

class Asking:
    statistics: Statistics
    def __init__(
        self, rows: Rows | None, group: int, include_self: bool, show: Callable[[float], object] | None, /
    ) -> None: ...
    def set_radius(self, radius: float, /) -> None: ...

class Index:
    @staticmethod
    def open(train: Rows, options: Options, transport: object, /) -> Index: ...
    @property
    def size(self) -> int: ...
    @property
    def columns(self) -> int: ...
    def query_count(self, asking: Asking, /) -> int: ...
    def add(self, rows: Rows, /) -> None: ...
    def reset(self, rows: Rows, /) -> None: ...
    def search_into(self, asking: Asking, k: int, distances: Any, neighbors: Any, /) -> None: ...
    def within(
        self, asking: Asking, radius: float, /
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]: ...
    def count(self, asking: Asking, radii: Sequence[float], /) -> NDArray[np.int64]: ...
    def components(self, asking: Asking, radius: float, min_size: int, /) -> NDArray[np.int64]: ...
