"""Takes the examples out of the manual's pages."""

import os
import re
import subprocess
from pathlib import Path

from program import CHECKOUT, ENVIRONMENT, PROGRAM


class Page:
    def __init__(self, name):
        self.text = (CHECKOUT / "docs" / name).read_text(encoding="utf-8")

    def block(self, heading, language):
        """The first block of code in that language under a heading."""
        section = re.split(r"^#+ ", self.text.split(f"# {heading}\n")[1], flags=re.MULTILINE)[0]
        return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]

    def run_commands(self, heading):
        Path("bin").mkdir()
        Path("bin/knn_mpi").symlink_to(PROGRAM)
        path = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
        script = self.block(heading, "sh")
        subprocess.run(["bash", "-euc", script], env=ENVIRONMENT | {"PATH": path}, timeout=120, check=True)

    def run_python(self, heading):
        """Returns the names that it defines."""
        names = {}
        exec(self.block(heading, "python"), names)
        return names
