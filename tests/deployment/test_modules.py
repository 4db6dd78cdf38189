"""The modulefile, under Environment Modules and under Lmod.

Debian lets only one of the two be installed, so KNN_TEST_UNPACKED may name a folder that holds them unpacked.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from installation import BUILD, install, install_miniature, run
from program import MPIEXEC

ROOTS = [Path(os.environ.get("KNN_TEST_UNPACKED", "/")), Path("/")]
COMMANDS = {"modules": "usr/lib/*/modulecmd.tcl", "lmod": "usr/share/lmod/lmod/libexec/lmod"}


@pytest.fixture(params=COMMANDS)
def shell(request):
    """Runs commands in a shell that has `module`, and none of this machine's own modules."""
    found = [path for root in ROOTS for path in root.glob(COMMANDS[request.param])]
    if not found:
        pytest.skip(f"{request.param} is not installed")
    state = [
        name for name in os.environ if re.match("_*(LMOD|MODULE|ModuleTable|LOADEDMODULES|LMFILES)", name)
    ]
    start = f"""
        set -e
        unset MANPATH {" ".join(state)}
        module() {{ eval "$({shlex.quote(str(found[0]))} bash "$@")"; }}
    """
    return lambda commands, **variables: run("bash", "-c", start + commands, HOME=os.getcwd(), **variables)


def test_loading_gives_the_program_the_batch_script_and_the_man_page(shell):
    prefix = install(BUILD, Path.cwd())
    lines = shell(
        f"""
        export MANPATH=/site/man
        module use "$PREFIX/share/modulefiles"
        module load knn_mpi
        command -v knn_mpi knn.sh
        echo "$MANPATH"
        {shlex.quote(MPIEXEC)} -n 8 knn_mpi --backend cpu | grep -c passed
        module unload knn_mpi
        [[ $PATH != *"$PREFIX"* && $MANPATH == /site/man ]]
        """,
        PREFIX=str(prefix),
    ).splitlines()
    assert lines == [f"{prefix}/bin/knn_mpi", f"{prefix}/bin/knn.sh", f"{prefix}/share/man:/site/man", "1"]


def test_site_modules_come_and_go_with_a_modulefile_that_is_linked_into_their_tree(shell):
    prefix = install_miniature("-DKNN_MODULES=mpi/4.1;hdf5", "-DKNN_INSTALL_MODULEDIR=etc/site/modules")
    for name in ["mpi/4.1", "mpi/5.0", "hdf5/2.0"]:
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text("#%Module1.0\nsetenv SITE_MODULE 1\n")
    Path("site/knn_mpi").mkdir()
    Path("site/knn_mpi/1.2.3").symlink_to(prefix / "etc/site/modules/knn_mpi/1.2.3")
    lines = shell("""
        module use "$PWD/site"
        module load hdf5
        module load knn_mpi
        echo "$LOADEDMODULES, ${MANPATH-no MANPATH}"
        command -v knn_mpi
        module unload knn_mpi
        echo "$LOADEDMODULES"
    """).splitlines()
    assert lines == ["hdf5/2.0:mpi/4.1:knn_mpi/1.2.3, no MANPATH", f"{prefix}/bin/knn_mpi", "hdf5/2.0"]
