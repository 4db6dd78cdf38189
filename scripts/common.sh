# shellcheck shell=bash
# What quickstart.sh, test.sh and .ci/run share. Source it; it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
    PATH=$PATH:/usr/local/cuda/bin
fi

# Open MPI otherwise refuses to run as root, or more ranks than cores (spelled one way in 4, another in 5).
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
# hwloc would load every OpenCL driver into mpirun, and some take over its signals.
export HWLOC_COMPONENTS=-opencl

step() {
    printf '\n== %s\n' "$*"
}

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Clusters report a failed sudo to their administrators, so try it only for those who are meant to use it.
can_sudo() {
    command -v sudo >/dev/null && [[ " $(id -nG) " =~ \ (sudo|admin|wheel)\  ]] &&
        { [[ -t 0 ]] || sudo -n true 2>/dev/null; }
}

# install_packages PACKAGE...: without root it only advises, since modules may provide the same software.
install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! can_sudo; }; then
        step "These Debian packages are missing, and cannot be installed from this account"
        printf '    %s\n' "${missing[*]}"
        echo "Have them installed, or load modules that provide them (such as: module load gcc cmake openmpi hdf5 cuda)."
        echo "Libraries in other places are found through CMAKE_PREFIX_PATH. Going on with what is here."
        return 0
    fi
    ((EUID == 0)) || as_root=(sudo)
    step "Installing with apt-get: ${missing[*]}"
    # One unreachable repository fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_packages_without_services PACKAGE...: Debian would start their daemons, now and at every boot.
# Only root installs them, since only root can run the tests that use them.
install_packages_without_services() (
    local package unit new=() policy=/usr/sbin/policy-rc.d
    ((EUID == 0)) || return 0
    for package in "$@"; do
        is_installed "$package" || new+=("$package")
    done
    ((${#new[@]})) || return 0

    if [[ ! -e $policy ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    SYSTEMD_OFFLINE=1 install_packages "${new[@]}"
    for unit in $(dpkg-query --listfiles "${new[@]}" | sed -n 's|.*/systemd/system/\([^/]*\.service\)$|\1|p'); do
        rm -f /etc/systemd/system/*.wants/"$unit" /etc/rc?.d/S??"${unit%.service}"
    done
)

# find_python MODULE...: prints a Python that has them all. pyenv or conda may hide the one that apt serves.
find_python() {
    local python modules="$*"
    for python in ${PYTHON:+"$PYTHON"} python3 /usr/bin/python3; do
        if "$python" -c "import ${modules// /, }" 2>/dev/null; then
            "$python" -c "import sys; print(sys.executable)"
            return
        fi
    done
    fail "no Python here has these modules. Install them (python3 -m pip install --user $modules), or set PYTHON to one that can."
}

# make_venv PYTHON FOLDER PIP_ARGUMENT...: a virtual environment with these packages.
make_venv() {
    [[ -x $2/bin/pip ]] || "$1" -m venv "$2" || return
    "$2/bin/python" -m pip install --quiet --no-compile "${@:3}"
}

# provide_arrow PYTHON FOLDER [CMAKE_OPTION...]: Debian has no Arrow, so it comes from pyarrow's wheel, unless it is
# installed or the options speak of it. Sets `arrow` to the options that a build in FOLDER then needs.
provide_arrow() {
    local target=$2/arrow
    arrow=()
    if [[ "${*:3}" =~ -DKNN_ARROW=OFF|-DKNN_PYARROW= ]] || pkg-config --exists parquet 2>/dev/null; then return; fi
    if [[ ! -d $target/pyarrow ]]; then
        step "Installing Arrow in $target, for Parquet and Arrow files"
        # The tests import it too, and from 26 on it refuses the NumPy 1 of Debian 12 and Ubuntu 24.04.
        "$1" -m pip install --quiet --no-compile --no-deps --only-binary :all: --target "$target" 'pyarrow>=21,<26' ||
            { echo "That did not work. Going on without those formats." && return; }
    fi
    # shellcheck disable=SC2034
    arrow=(-DKNN_PYARROW="$(realpath "$target")/pyarrow")
}

# One job a core, but no more than a gigabyte of free memory each allows.
job_count() {
    local cores gibibytes
    cores=$(env -u OMP_NUM_THREADS nproc)
    gibibytes=$(awk '/^MemAvailable:/ { print int($2 / 1048576) }' /proc/meminfo)
    echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((gibibytes < 1 ? 1 : gibibytes < cores ? gibibytes : cores))}"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    local folder=$1 options=("${@:2}")
    if [[ ! -f $folder/CMakeCache.txt ]]; then
        if command -v ninja >/dev/null; then options+=(-G Ninja); fi
    elif grep -q '^CMAKE_CUDA_COMPILER:.*NOTFOUND' "$folder/CMakeCache.txt"; then
        options+=(-U CMAKE_CUDA_COMPILER) # look again: nvcc may have been loaded since
    fi
    cmake -S . -B "$folder" "${options[@]}" ||
        fail "CMake could not set up the build. Install or load what it names above, and run this again."
}
