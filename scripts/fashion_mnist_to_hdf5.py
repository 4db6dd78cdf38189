#!/usr/bin/env python3
"""Turns Fashion-MNIST's four .gz files into HDF5: train.0.h5 to train.5.h5, and test.h5.

Each file holds `images` (uint8, one row of 784 pixels an image) and `labels`.
"""

import argparse
import gzip
import math
import struct
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

TRAIN_SHARDS = 6
IDX_OF_BYTES = b"\x00\x00\x08"


def read_idx(path: Path) -> Bytes:
    """An IDX file is three magic bytes, the number of dimensions, their big-endian sizes, and the data."""
    try:
        content = gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error}). Download it again.") from error
    if len(content) > len(IDX_OF_BYTES) and content.startswith(IDX_OF_BYTES):
        dimensions = content[3]
        header_bytes = 4 + 4 * dimensions
        if dimensions > 0 and len(content) >= header_bytes:
            shape = struct.unpack_from(f">{dimensions}I", content, 4)
            if len(content) == header_bytes + math.prod(shape):
                return np.frombuffer(content, np.uint8, offset=header_bytes).reshape(shape)
    raise ValueError(f"{path} is not a whole IDX file of bytes. Download it again.")


def read_split(folder: Path, name: str) -> tuple[Bytes, Bytes]:
    images = read_idx(folder / f"{name}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{name}-labels-idx1-ubyte.gz")
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {name} images but {len(labels)} labels.")
    return images.reshape(len(images), -1), labels


def write_shard(path: Path, images: Bytes, labels: Bytes) -> None:
    """The shard appears only when it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    with h5py.File(partial, "w") as file:
        file["images"] = images
        file["labels"] = labels
    partial.replace(path)


def convert(source: Path, target: Path) -> None:
    images, labels = read_split(source, "train")
    test_images, test_labels = read_split(source, "t10k")
    target.mkdir(parents=True, exist_ok=True)
    for shard, rows in enumerate(np.array_split(np.arange(len(images)), TRAIN_SHARDS)):
        write_shard(target / f"train.{shard}.h5", images[rows], labels[rows])
    write_shard(target / "test.h5", test_images, test_labels)
    print(f"{target}: {len(images):,} images in train.*.h5, and {len(test_images):,} in test.h5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_folder", type=Path, help="such as /usr/share/datasets/fashion-mnist")
    parser.add_argument("output_folder", type=Path, help="made if need be; earlier shards are replaced")
    arguments = parser.parse_args()
    try:
        convert(arguments.input_folder, arguments.output_folder)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
