# shellcheck shell=bash disable=SC2034
# Debian and Ubuntu packages, by what needs them. Sourced by common.sh.

build_packages=(
    g++ cmake ninja-build pkg-config
    libopenmpi-dev openmpi-bin libhdf5-dev zlib1g-dev
    libhwy-dev libcli11-dev libfmt-dev nlohmann-json3-dev libtomlplusplus-dev libutf8proc-dev
    opencl-c-headers ocl-icd-libopencl1 liblzf-dev libcfitsio-dev libzip-dev
)
quickstart_packages=(dataset-fashion-mnist python3-h5py python3-numpy python3-pip)
test_packages=(
    libgtest-dev libgmock-dev librapidcheck-dev pocl-opencl-icd
    python3-h5py python3-numpy python3-pytest python3-dev python3-venv python3-pip
    python3-astropy python3-scipy
)
lint_packages=(git clang-format clang-tidy libomp-dev shellcheck)
# For .ci/run alone: a private Slurm cluster, the Debian package, and what the two module systems run on.
cluster_packages=(
    slurmctld slurmd slurm-client munge iproute2 dpkg-dev file
    tcl lua5.3 lua-filesystem lua-json lua-posix lua-term
)
# For its stages mpich and arm. The libraries are Arm's, and are unpacked in the build folder.
mpich_packages=(mpich libmpich-dev)
arm_packages=(g++-aarch64-linux-gnu qemu-user)
arm_libraries=(libhwy-dev 'libhwy1*' libfmt-dev 'libfmt[0-9]*' libgtest-dev libgmock-dev librapidcheck-dev)
