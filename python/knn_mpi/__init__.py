"""Exact nearest-neighbour search on GPUs and CPUs: the float64 answer, bit for bit.

>>> import knn_mpi
>>> distances, neighbors = knn_mpi.search([[0, 0], [3, 4], [9, 9]], [[3, 0]], k=2)
>>> distances.tolist(), neighbors.tolist()
([[3.0, 4.0]], [[0, 1]])
"""

from ._index import Index, search
from ._native import Statistics
from ._native import version as __version__

__all__ = ["Index", "Statistics", "__version__", "search"]
