"""Installs the build that KNN_TEST_BUILD names, or a miniature with the same install rules."""

import os
import subprocess
from pathlib import Path

from program import CHECKOUT, ENVIRONMENT, MPIEXEC

BUILD = Path(os.environ.get("KNN_TEST_BUILD", CHECKOUT / "build"))
CMAKE = os.environ.get("KNN_TEST_CMAKE", "cmake")

MINIATURE = """
cmake_minimum_required(VERSION 3.22)
project(knn_mpi VERSION 1.2.3 DESCRIPTION miniature LANGUAGES CXX)
include(GNUInstallDirs)
set(KNN_PROGRAM ON)
add_executable(knn_mpi main.cpp)
target_link_libraries(knn_mpi PRIVATE ${LIBRARIES})
include(cmake/Install.cmake)
"""


def run(*command, **variables):
    finished = subprocess.run(
        command,
        env=ENVIRONMENT | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def install(build, folder):
    """Installs for one prefix, then moves the tree. DESTDIR keeps absolute destinations inside `folder`."""
    run(CMAKE, "--install", build, "--prefix", "/first", DESTDIR=str(folder / "stage"))
    return (folder / "stage/first").rename(folder / "moved")


def install_miniature(*options, main="int main() {}", **variables):
    source = Path("miniature")
    source.mkdir()
    for name in ["cmake", "docs", "include", "modulefiles", "packaging", "slurm", "LICENSE", "README.md"]:
        (source / name).symlink_to(CHECKOUT / name)
    (source / "CMakeLists.txt").write_text(MINIATURE)
    (source / "main.cpp").write_text(main)
    run(CMAKE, "-S", source, "-B", source / "build", *options, **variables)
    run(CMAKE, "--build", source / "build", **variables)
    return install(source / "build", Path.cwd())


def assert_self_check_passes(program):
    assert "passed" in run(MPIEXEC, "-n", "2", program, "--backend", "cpu")
