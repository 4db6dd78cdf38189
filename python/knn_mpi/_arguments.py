"""Checks of the types of plain arguments. The library checks their values."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from . import _native


def whole(value: SupportsIndex, name: str, bits: int = 63) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    number = operator.index(value)
    if abs(number) >> bits:
        raise ValueError(f"{name} is {number}, which is too large.")
    return number


def numbers(value: float | Sequence[float], name: str) -> list[float]:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1:
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}.")
    return array.astype(float).reshape(-1).tolist()


def number(value: float, name: str) -> float:
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {value!r}.")
    return float(value)


def text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}.")
    return value


def size(value: int | str | None, name: str) -> int | None:
    if value is None:
        return None
    return _native.parse_size(name, value) if isinstance(value, str) else whole(value, name)
