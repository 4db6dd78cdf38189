"""From labels of any kind to the library's group numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._comm import Transport

#: The number of a query's label that no row has.
_UNKNOWN = -1


def _is_own_number(label: object) -> bool:
    return isinstance(label, int | float) and 0 <= label < 2**31 and label == int(label)


class Labels:
    """One argument's labels, checked."""

    def __init__(self, labels: Any, rows: int) -> None:
        if hasattr(labels, "__dlpack_device__") and not isinstance(labels, np.ndarray):
            labels = labels.tolist()
        array = np.asarray(labels)
        if array.shape != (rows,):
            raise ValueError(
                f"groups must have one label for each of the {rows} rows, and has the shape {array.shape}."
            )
        if array.dtype.kind == "S":
            array = np.char.decode(array)
        self.distinct: list[Any] = []
        self.places = array
        self.is_text = array.dtype.kind in "UT"
        if array.dtype.kind in "biu" and (rows == 0 or (array.min() >= 0 and array.max() < 2**31)):
            return
        try:
            distinct, self.places = np.unique(array, return_inverse=True)
        except TypeError as error:
            raise ValueError(
                "groups has missing labels, or mixes text with numbers. Give every row a label of one kind."
            ) from error
        self.distinct = distinct.tolist()
        self.is_text = any(isinstance(label, str) for label in self.distinct)
        if any(label is None or label != label for label in self.distinct):
            raise ValueError("groups has missing labels. Give every row one.")


class Groups:
    """The labels of an index. A whole number from 0 stands for itself, and others get negative ones."""

    def __init__(self, transport: Transport | None) -> None:
        self._transport = transport
        self._numbers: dict[Any, int] = {}
        self._is_text: bool | None = None

    def learn(self, labels: Labels | None) -> None:
        """Collective. Every rank then knows the labels of all."""
        own = [] if labels is None or len(labels.places) == 0 else [(labels.is_text, labels.distinct)]
        for rank in [own] if self._transport is None else self._transport.comm.allgather(own):
            for is_text, distinct in rank:
                self._check_kind(is_text)
                self._is_text = is_text
                for label in distinct:
                    if not _is_own_number(label):
                        self._numbers.setdefault(label, _UNKNOWN - 1 - len(self._numbers))

    def numbers(self, labels: Labels) -> NDArray[np.int32]:
        if len(labels.places) > 0:
            self._check_kind(labels.is_text)
        if not labels.distinct:
            return np.ascontiguousarray(labels.places, np.int32)
        known = [
            label if _is_own_number(label) else self._numbers.get(label, _UNKNOWN)
            for label in labels.distinct
        ]
        return np.array(known, np.int32)[labels.places]

    def _check_kind(self, is_text: bool) -> None:
        if self._is_text not in (None, is_text):
            raise ValueError(
                "some groups are text and others numbers, which never match. Use one kind for all."
            )
