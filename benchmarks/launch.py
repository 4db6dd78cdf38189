"""Runs the program under a launcher: as one job of many ranks, or as independent searches side by side."""

import hashlib
import json
import math
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]

# Each task drops what would join it to the others, and runs the command that bears its rank.
ALONE = """
rank=${PMIX_RANK:-${PMI_RANK:-${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}}}
unset "${!OMPI_@}" "${!PMIX_@}" "${!PMI_@}" "${!PALS_@}" "${!ALPS_@}" "${!SLURM_STEP_@}"
source "$0/part.$rank.sh"
"""


@dataclass(frozen=True)
class Timing:
    wall_seconds: float  # of the launcher
    reports: list[Report]
    digest: str = ""  # of the result file

    @property
    def seconds(self) -> float:
        """The slowest search, less its start-up."""
        return max(report["seconds"]["total"] - report["seconds"]["setup"] for report in self.reports)


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 24):
            digest.update(piece)
    return digest.hexdigest()


def resources_of(rank: Report) -> list[str]:
    """The options that give a lone search what that rank of a report had."""
    device = re.match(r"(?:GPU|device) (\d+):", rank["device"])
    options = ["--backend", rank["backend"], "--threads", str(rank["threads"])]
    return [*options, "--device", device[1]] if device else options


@dataclass(frozen=True)
class Launcher:
    template: str  # a command, with {ranks} and perhaps {nodes}
    ranks_per_node: int
    program: Path
    folder: Path  # which every node sees

    def start(self, ranks: int, command: Sequence[str | Path]) -> float:
        """Returns the seconds that it took."""
        nodes = math.ceil(ranks / self.ranks_per_node)
        words = [*shlex.split(self.template.format(ranks=ranks, nodes=nodes)), *map(str, command)]
        start = time.perf_counter()
        if code := subprocess.call(words, stdin=subprocess.DEVNULL):
            raise SystemExit(f"This failed with exit code {code}: {shlex.join(words)}")
        return time.perf_counter() - start

    def run(self, ranks: int, arguments: Sequence[str | Path]) -> float:
        return self.start(ranks, [self.program, *arguments, "--quiet"])

    def search(self, ranks: int, arguments: Sequence[str], verified_queries: int = 0) -> Timing:
        result, report = self.folder / "result.h5", self.folder / "report.json"
        seconds = self.run(ranks, [*arguments, "-o", result, "--report", report])
        if verified_queries:
            self.run(ranks, ["verify", result, "--sample", str(verified_queries)])
        timing = Timing(seconds, [json.loads(report.read_text())], digest_of(result))
        result.unlink()
        return timing

    def search_alone(self, searches: Sequence[Sequence[str]]) -> Timing:
        """One process for each list of arguments, all at once, placed as ranks would be."""
        parts = [self.folder / f"part.{rank}" for rank in range(len(searches))]
        for part, arguments in zip(parts, searches, strict=True):
            files = ["-o", f"{part}.h5", "--report", f"{part}.json"]
            Path(f"{part}.sh").write_text(
                shlex.join(["exec", str(self.program), *arguments, *files, "--quiet"])
            )
        seconds = self.start(len(parts), ["bash", "-c", ALONE, self.folder])
        for part in parts:
            Path(f"{part}.h5").unlink()
        return Timing(seconds, [json.loads(Path(f"{part}.json").read_text()) for part in parts])
