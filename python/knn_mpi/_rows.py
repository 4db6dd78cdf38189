"""From whatever holds rows in Python to the library's Rows, and back to the caller's kind of array."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

#: DLPack's numbers for CUDA's own memory, and for its managed memory.
_ON_GPU = (2, 13)
#: DLPack's number for CUDA's default stream, for which the library waits before it reads.
_DEFAULT_STREAM = 1


def _of_numpy(array: NDArray[Any], name: str) -> _native.Rows:
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with a point in each row, and has the shape {array.shape}. "
            "Make one point a row with x[None], or one column of points with x[:, None]."
        )
    dtype = array.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        if dtype.name == "bfloat16":
            return _native.Rows.of_array(array.view(np.uint16), is_bfloat16=True)
        raise TypeError(
            f"{name} must hold booleans, integers or real numbers of up to 64 bits, not {dtype}. "
            "Convert it with astype()."
        )
    if not (dtype.isnative and array.flags.aligned):
        array = array.astype(dtype.newbyteorder("="))
    return _native.Rows.of_array(array)


def _to_numpy(value: Any, name: str) -> NDArray[Any]:
    if hasattr(value, "toarray"):
        value = value.toarray()
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        if value.dtype.kind != "f":
            raise ValueError(f"{name} has masked values. Remove those rows, or convert it to floating point.")
        return value.filled(np.nan)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length. All need the same columns.") from error
    # A data frame whose columns differ in type. Its missing values become NaN, which the search then finds.
    if array.dtype == object and all(
        dtype.kind in "biuf" for dtype in getattr(value, "dtypes", [array.dtype])
    ):
        return value.to_numpy(np.float64, na_value=np.nan)
    return array


def _of_slices(source: Any, name: str) -> _native.Rows:
    if len(source.shape) != 2 or not all(isinstance(extent, int | np.integer) for extent in source.shape):
        raise ValueError(
            f"{name} must be 2-D, with a point in each row, and of known size. Its shape is {source.shape}."
        )
    if hasattr(source, "tocsr"):
        source = source.tocsr()
    rows, columns = source.shape
    # A source may unpack its values, so what it hands out counts, and not its dtype.
    dtype = _to_numpy(source[: min(rows, 1)], name).dtype.newbyteorder("=")

    def fill(first: int, count: int, buffer: memoryview) -> None:
        part = _to_numpy(source[first : first + count], name)
        if part.shape != (count, columns):
            raise ValueError(
                f"{name}[{first}:{first + count}] has the shape {part.shape}. "
                "Leave it unchanged while it is in use."
            )
        np.copyto(np.frombuffer(buffer, dtype).reshape(count, columns), part, casting="safe")

    return _native.Rows.of_reader(rows, _of_numpy(np.empty((0, columns), dtype), name), fill)


def as_rows(value: Any, name: str) -> _native.Rows:
    """`name` is the argument's, for messages."""
    if isinstance(value, np.ndarray) and not isinstance(value, np.memmap):
        return _of_numpy(value if type(value) is np.ndarray else _to_numpy(value, name), name)
    if hasattr(value, "__dlpack_device__") and not isinstance(value, np.memmap):
        if getattr(value, "requires_grad", False):
            value = value.detach()
        if value.__dlpack_device__()[0] in _ON_GPU:
            return _native.Rows.of_array(value.__dlpack__(stream=_DEFAULT_STREAM))
        return _native.Rows.of_array(value.cpu() if hasattr(value, "cpu") else value)
    if (
        hasattr(value, "shape")
        and hasattr(value, "dtype")
        and (hasattr(value, "__getitem__") or hasattr(value, "tocsr"))
    ):
        return _of_slices(value, name)
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        raise TypeError(
            f"{name} must be a 2-D array, a list of lists, or something with row slices, "
            f"not {type(value).__name__}."
        )
    return _of_numpy(_to_numpy(value, name), name)


class Home:
    """Where answers belong: with NumPy, or on the GPU and with the library of the array that asked."""

    def __init__(self, value: Any = None, rows: _native.Rows | None = None) -> None:
        self.device = -1 if rows is None else rows.device
        self._library = (
            next(
                (
                    name
                    for name in (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
                    if name in ("torch", "cupy", "jax", "jaxlib")
                ),
                "",
            )
            if self.device >= 0
            else ""
        )

    def empty(self, shape: tuple[int, ...], dtype: type) -> Any:
        return (
            np.empty(shape, dtype)
            if self.device < 0
            else _native.on_device(self.device, shape, np.empty(0, dtype))
        )

    def adopt(self, array: Any) -> Any:
        """`array` is NumPy's, or from empty()."""
        if self.device < 0:
            return array
        if isinstance(array, np.ndarray):
            array = _native.on_device(self.device, array.shape, array)
        if self._library.startswith("jax"):
            jax = importlib.import_module("jax")
            # JAX would otherwise round the distances to float32.
            with jax.enable_x64(True):
                return jax.dlpack.from_dlpack(array)
        return importlib.import_module(self._library).from_dlpack(array) if self._library else array


HOST = Home()
