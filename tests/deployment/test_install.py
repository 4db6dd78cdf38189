"""cmake --install, the man page, and the packages."""

import os
import re
import shutil
from pathlib import Path

import pytest
from installation import BUILD, CMAKE, assert_self_check_passes, install, install_miniature, run
from program import CHECKOUT, MPIEXEC, knn


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(BUILD, tmp_path_factory.mktemp("install"))


def test_a_moved_installation_works_and_names_neither_the_checkout_nor_the_build(prefix):
    assert_self_check_passes(prefix / "bin/knn_mpi")
    assert os.access(prefix / "bin/knn.sh", os.X_OK)
    assert str(BUILD / "bin") not in run("readelf", "--dynamic", prefix / "bin/knn_mpi")
    for path in [*prefix.glob("share/modulefiles/*/*"), prefix / "share/man/man1/knn_mpi.1"]:
        assert str(CHECKOUT) not in path.read_text() and "/first" not in path.read_text()


def test_the_examples_build_against_it_and_the_first_links_no_mpi(prefix):
    run(CMAKE, "-S", CHECKOUT / "examples", "-B", "examples", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", "examples")
    assert re.findall(r"row (\d)", run("examples/nearest")) == ["1", "3", "4", "1"]
    assert not re.search(r"libmpi|libhdf5", run("ldd", "examples/nearest"))
    assert run(MPIEXEC, "-n", "3", "examples/particles").split(" are ")[1] == "1 11 12 132 144 1584\n"


def test_the_man_page_holds_every_line_of_every_help_text(prefix):
    page = (prefix / "share/man/man1/knn_mpi.1").read_text()
    for escape, text in [
        (r"\fB", ""),
        (r"\fR", ""),
        (r"\&", ""),
        (r"\-", "-"),
        (r"\(aq", "'"),
        (r"\e", "\\"),
    ]:
        page = page.replace(escape, text)
    commands = re.search(r"one of ([a-z, ]+);", knn("nonsense", code=2).stderr)[1].split(", ")
    assert "verify" in commands
    for command in ["", *commands]:
        assert knn(f"{command} --help").stdout.strip() in page


def test_the_program_finds_libraries_that_only_a_loaded_module_showed_to_the_build():
    """One library is named by its path. The other is in LIBRARY_PATH, which CMake takes for the system's."""
    for name in ["named", "implicit"]:
        Path(name).mkdir()
        Path(f"{name}.cpp").write_text(f"int {name}() {{ return 21; }}")
        library = f"lib{name}.so.1"
        compiler = os.environ.get("CXX", "c++")
        run(compiler, "-shared", "-fPIC", f"-Wl,-soname,{library}", f"{name}.cpp", "-o", f"{name}/{library}")
        Path(f"{name}/lib{name}.so").symlink_to(library)
    Path("stubs").mkdir()
    Path("stubs/libcuda.so.1").touch()
    prefix = install_miniature(
        f"-DLIBRARIES={Path.cwd()}/named/libnamed.so;implicit",
        main="int named(), implicit(); int main() { return named() + implicit() - 42; }",
        LIBRARY_PATH=f"{Path.cwd()}/implicit:{Path.cwd()}/stubs",
    )
    run(prefix / "bin/knn_mpi")
    assert "stubs" not in run("readelf", "--dynamic", prefix / "bin/knn_mpi")


def package(generator, pattern):
    run(
        Path(shutil.which(CMAKE)).with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-G", generator
    )
    (path,) = Path().glob(pattern)
    return path


def test_the_archive_holds_a_whole_installation():
    run("tar", "--extract", "--strip-components=1", "--file", package("TGZ", "knn_mpi-*.tar.gz"))
    assert_self_check_passes("bin/knn_mpi")
    assert Path("bin/knn.sh").exists() and os.listdir("share/modulefiles/knn_mpi")


def test_the_debian_package_holds_the_program_and_names_its_libraries():
    if not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        pytest.skip("dpkg-dev and file are not installed")
    if not re.search(r"libmpi\w*\.so\S* => (/usr)?/lib/", run("ldd", BUILD / "bin/knn_mpi")):
        pytest.skip("this build does not use Debian's libraries")
    path = package("DEB", "knn-mpi_*.deb")
    depends = run("dpkg-deb", "--field", path, "Depends")
    assert "libhdf5" in depends and "mpi-default-bin" in depends
    run("dpkg-deb", "--extract", path, "root")
    assert_self_check_passes("root/usr/bin/knn_mpi")
    assert Path("root/usr/bin/knn.sh").exists() and Path("root/usr/share/man/man1/knn_mpi.1").exists()
    assert not Path("root/usr/share/modulefiles").exists()
