"""The Fashion-MNIST converter, and the scripts' choice of Python and packages."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from program import CHECKOUT, read_rows


def write_idx(name, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    Path(f"{name}-idx{array.ndim}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


@pytest.fixture
def images():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 28, 28), np.uint8)
    for split, part in [("train", pixels[:15]), ("t10k", pixels[15:])]:
        write_idx(f"{split}-images", part)
        write_idx(f"{split}-labels", part[:, 0, 0] % 10)
    return pixels.reshape(20, 784)


def convert():
    script = CHECKOUT / "scripts/fashion_mnist_to_hdf5.py"
    return subprocess.run([sys.executable, script, ".", "nowe/dane"], capture_output=True, text=True)


def test_the_converter_keeps_rows_in_order_and_can_run_again(images):
    assert convert().returncode == convert().returncode == 0
    shards = [f"nowe/dane/train.{i}.h5" for i in range(6)] + ["nowe/dane/test.h5"]
    assert len(os.listdir("nowe/dane")) == len(shards)
    assert np.array_equal(np.concatenate([read_rows(shard, "images") for shard in shards]), images)
    assert np.array_equal(np.concatenate([read_rows(shard, "labels") for shard in shards]), images[:, 0] % 10)


@pytest.mark.parametrize("content", [b"plain", gzip.compress(b"\0\0\x08\x01\0\0\0\x05abc")])
def test_the_converter_names_a_damaged_file(images, content):
    Path("t10k-labels-idx1-ubyte.gz").write_bytes(content)
    finished = convert()
    assert finished.returncode == 1 and finished.stderr.startswith("error: t10k-labels")
    assert not Path("nowe").exists()


def with_common(commands, **variables):
    script = f'set -euo pipefail; source "$0"; {commands}'
    command = ["bash", "-c", script, CHECKOUT / "scripts/common.sh"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_python_without_the_modules_is_passed_over():
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    found = with_common("find_python h5py numpy", PYTHON="false", PATH=path).stdout.strip()
    assert subprocess.call([found, "-c", "import h5py, numpy"]) == 0
    missing = with_common("find_python no_such_module")
    assert missing.returncode == 1 and "no_such_module" in missing.stderr


def test_missing_packages_are_named_before_anything_is_installed():
    stand_ins = """
        is_installed() { [[ $1 == here ]]; }
        can_sudo() { false; }
        apt-get() { echo "apt-get ran"; }
        env() { echo "$*"; }
    """
    lines = with_common(f"{stand_ins} install_packages here gone").stdout.strip().splitlines()
    if os.geteuid() == 0:
        assert lines[0] == "== Installing with apt-get: gone" and lines[-1].endswith(" gone")
    else:
        assert lines[1].strip() == "gone" and "module load" in lines[2] and "apt-get ran" not in lines
    assert with_common(f"{stand_ins} install_packages here").stdout == ""
