"""Ranks, through mpi4py, and so through whatever MPI that was built for."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Transport:
    """What the library's Transport calls. It takes over the communicator that it is given."""

    def __init__(self, comm: Any) -> None:
        self._mpi: Any = sys.modules["mpi4py.MPI"]
        self.comm = comm
        self.rank: int = comm.rank
        self.size: int = comm.size

    @classmethod
    def beside(cls, comm: Any) -> "Transport":
        """Over a duplicate, so that its messages never meet the caller's."""
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi is None or not isinstance(comm, mpi.Intracomm) or not comm:
            raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}.")
        return cls(comm.Dup())

    def __del__(self) -> None:
        if not self._mpi.Is_finalized():
            self.comm.Free()

    def node(self) -> "Transport":
        return Transport(self.comm.Split_type(self._mpi.COMM_TYPE_SHARED, self.rank))

    def reduce(self, reduction: int, values: memoryview) -> None:
        self.comm.Allreduce(
            self._mpi.IN_PLACE, values, (self._mpi.SUM, self._mpi.MIN, self._mpi.MAX)[reduction]
        )

    def broadcast(self, root: int, buffer: memoryview) -> None:
        self.comm.Bcast([buffer, self._mpi.BYTE], root)

    def all_gather(self, buffer: memoryview, counts: list[int], offsets: list[int]) -> None:
        self.comm.Allgatherv(self._mpi.IN_PLACE, [buffer, counts, offsets, self._mpi.BYTE])

    def exchange(self, sent: list[tuple[memoryview, int]], received: list[tuple[memoryview, int]]) -> None:
        requests = [self.comm.Irecv([buffer, self._mpi.BYTE], peer) for buffer, peer in received]
        requests += [self.comm.Isend([buffer, self._mpi.BYTE], peer) for buffer, peer in sent]
        self._mpi.Request.Waitall(requests)


def agreed(transport: Transport | None, work: Callable[[], Value]) -> Value:
    """Runs `work`, which is not collective. If it raises on any rank, it raises on all."""
    if transport is None:
        return work()
    try:
        value = work()
    except BaseException as error:
        kind = next((kind for kind in (TypeError, ValueError) if isinstance(error, kind)), RuntimeError)
        transport.comm.allgather(kind(f"rank {transport.rank}: {error}"))
        raise
    for other in transport.comm.allgather(None):
        if other is not None:
            raise other
    return value
