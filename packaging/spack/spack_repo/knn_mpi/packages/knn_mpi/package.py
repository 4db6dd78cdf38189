from pathlib import Path

from spack.package import conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class KnnMpi(CMakePackage, CudaPackage):
    """Exact k-nearest-neighbour search for HPC clusters."""

    # The source is the checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("opencl", default=False, description="Build the OpenCL back end")
    variant("arrow", default=True, description="Read and write Parquet, and read Arrow files")
    variant("cfitsio", default=True, description="Read FITS files")
    variant("libzip", default=True, description="Read .npz files")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("cli11@2.1:", type="build")
    depends_on("nlohmann-json@3.9:", type="build")
    depends_on("tomlplusplus@3.3:", type="build")
    depends_on("mpi")
    depends_on("hdf5@1.10.7:")
    depends_on("zlib-api")
    depends_on("highway@1.0.3:")
    depends_on("fmt@9:")
    depends_on("utf8proc")
    depends_on("pkgconfig", type="build")
    depends_on("arrow@21: +ipc +parquet +snappy +zstd +lz4 +zlib", when="+arrow")
    depends_on("cfitsio", when="+cfitsio")
    depends_on("libzip", when="+libzip")
    depends_on("cuda@12:", when="+cuda")
    depends_on("opencl-c-headers", type="build", when="+opencl")

    conflicts("%gcc@:11", msg="knn_mpi needs GCC 12 or later")

    def cmake_args(self) -> list[str]:
        arguments = [
            self.define_from_variant("KNN_CUDA", "cuda"),
            self.define_from_variant("KNN_OPENCL", "opencl"),
            self.define_from_variant("KNN_ARROW", "arrow"),
            self.define_from_variant("KNN_CFITSIO", "cfitsio"),
            self.define_from_variant("KNN_LIBZIP", "libzip"),
        ]
        if self.spec.satisfies("+cuda") and not self.spec.satisfies("cuda_arch=none"):
            arguments.append(self.define("CMAKE_CUDA_ARCHITECTURES", self.spec.variants["cuda_arch"].value))
        return arguments
