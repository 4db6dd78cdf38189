#!/usr/bin/env bash
# Builds knn_mpi with its tests, and runs them. Installs what is missing, and says so first.
#
#   scripts/test.sh [CMAKE_OPTION...]
#
# KNN_BUILD_DIR names another build folder than build/, relative to the checkout.
# -DKNN_PYTHON_PACKAGE=OFF leaves out the Python package, whose tests need PyPI.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build=${KNN_BUILD_DIR:-build}
install_packages "${build_packages[@]}" "${test_packages[@]}"
python=$(find_python h5py numpy pytest)
provide_arrow "$python" "$build" "$@"

package=()
if [[ " $* " != *" -DKNN_PYTHON_PACKAGE=OFF "* ]]; then
    step "Installing what the Python package's tests need in $build/venv"
    make_venv "$python" "$build/venv" --requirement tests/python/requirements.txt ||
        fail "that did not work. To test all but the Python package, pass -DKNN_PYTHON_PACKAGE=OFF."
    package=(-DKNN_PYTHON_PACKAGE=ON -DPython_EXECUTABLE="$(realpath "$build/venv")/bin/python")
fi

step "Building in $build"
configure "$build" -DKNN_TESTS=ON -DKNN_PYTHON="$python" "${package[@]}" "${arrow[@]}" "$@"
cmake --build "$build" --parallel "$(job_count)"

step "Testing"
ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$(job_count)"
