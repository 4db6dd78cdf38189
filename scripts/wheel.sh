#!/usr/bin/env bash
# Builds a wheel of the Python package that needs only NumPy, in dist/. Installs what is missing, and says so first.
#
#   scripts/wheel.sh
#
# PYTHON names the Python to build for. A wheel for 3.12 also serves every later version.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build="build-wheel"
install_packages "${build_packages[@]}" python3-dev python3-venv
make_venv "${PYTHON:-python3}" "$build/venv" auditwheel patchelf
command -v nvcc >/dev/null || step "There is no nvcc, so this wheel will have no CUDA back end"

step "Building"
rm -f "$build"/*.whl
CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) "$build/venv/bin/python" -m pip wheel --no-deps --wheel-dir "$build" .

step "Adding the libraries that it links"
PATH=$PWD/$build/venv/bin:$PATH python -m auditwheel repair --wheel-dir dist "$build"/*.whl
