#!/usr/bin/env bash
# Builds knn_mpi with its tests, and runs them. Installs what is missing, and says so first.
#
#   scripts/test.sh [CMAKE_OPTION...]
#
# KNN_BUILD_DIR names another build folder than build/, relative to the checkout.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build=${KNN_BUILD_DIR:-build}
install_packages "${build_packages[@]}" "${test_packages[@]}"
python=$(find_python h5py numpy pytest)

step "Building in $build"
configure "$build" -DKNN_TESTS=ON -DKNN_PYTHON="$python" "$@"
cmake --build "$build" --parallel "$(job_count)"

step "Testing"
ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$(job_count)"
