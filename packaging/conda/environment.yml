# Everything that building and testing knn_mpi needs, for an account with no root. See docs/install.md.
name: knn_mpi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - pkg-config
  - openmpi >=5
  - hdf5 >=2
  - zlib
  - liblzf
  - libhwy
  - cli11
  - fmt
  - nlohmann_json
  - tomlplusplus
  - libutf8proc
  - libparquet >=21
  - cfitsio
  - libzip
  # OpenCL. The last one shows the machine's own drivers to this environment's loader.
  - opencl-headers
  - ocl-icd
  - ocl-icd-system
  # The tests.
  - gtest
  - gmock
  - rapidcheck
  - python
  - h5py
  - numpy
  - pytest
  - scipy
  - astropy-base
  - pyarrow
