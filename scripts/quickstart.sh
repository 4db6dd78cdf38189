#!/usr/bin/env bash
# Builds knn_mpi, searches Fashion-MNIST under mpirun, verifies the result and shows how to read it.
# Installs what is missing, and says so first.
#
#   scripts/quickstart.sh [CMAKE_OPTION...]
#
# KNN_BUILD_DIR names another build folder than build/, relative to the checkout.
# FASHION_MNIST_DIR names a folder with the data set's .gz files, for machines without Debian's package.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build=${KNN_BUILD_DIR:-build}
images=${FASHION_MNIST_DIR:-/usr/share/datasets/fashion-mnist}
data=$build/fashion-mnist

install_packages "${build_packages[@]}" "${quickstart_packages[@]}"
python=$(find_python h5py numpy)
provide_arrow "$python" "$build" "$@"

step "Building $build/bin/knn_mpi"
configure "$build" "${arrow[@]}" "$@"
cmake --build "$build" --target knn_mpi --parallel "$(job_count)"

show_and_run() {
    printf '$%s\n' "$(printf ' %q' "$@")"
    "$@"
}

step "Turning Fashion-MNIST into HDF5 shards"
[[ -d $images ]] ||
    fail "$build/bin/knn_mpi is built, but $images does not exist. Install dataset-fashion-mnist, or download
the .gz files from https://github.com/zalandoresearch/fashion-mnist and set FASHION_MNIST_DIR to their folder."
show_and_run "$python" scripts/fashion_mnist_to_hdf5.py "$images" "$data"

# Left to itself, mpirun confines each of two ranks to a single core.
knn_mpi=(mpirun -n 2 --bind-to none "$build/bin/knn_mpi")

step "Finding the 100 nearest of 60,000 images for each of 10,000 others"
show_and_run "${knn_mpi[@]}" --train "$data/train.*.h5:images" --query "$data/test.h5:images" \
    -k 100 -o "$data/neighbors.h5" --overwrite

step "Recomputing a sample with the plain float64 search"
show_and_run "${knn_mpi[@]}" verify "$data/neighbors.h5"

step "Reading the result in Python"
example="import h5py
with h5py.File('$data/neighbors.h5') as result:
    print('rows nearest to query 0:', result['neighbors'][0, :5])
    print('their distances:        ', result['distances'][0, :5])"
printf '%s\n\n' "$example"
"$python" -c "$example"

step "Done. For your own data, see: $(realpath "$build/bin/knn_mpi") --help"
