"""Tables and the plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

Row = dict[str, str]


def markdown(title: str, rows: Sequence[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)
    return f"\n## {title}\n\n" + "\n".join(lines) + "\n"


def plot(rates: Mapping[str, Mapping[str, float]], ceiling: float, gpu: str, path: Path) -> None:
    """`rates` holds the TFLOP/s of each contender in each case."""
    # Here, so that tables need no package.
    import matplotlib.pyplot as plt
    import numpy as np

    contenders = list(dict.fromkeys(name for case in rates.values() for name in case))
    figure, axes = plt.subplots(figsize=(max(6, len(rates)), 4.5), layout="constrained")
    width = 0.85 / len(contenders)
    for i, name in enumerate(contenders):
        heights = [case.get(name, np.nan) for case in rates.values()]
        axes.bar(np.arange(len(rates)) + (i - (len(contenders) - 1) / 2) * width, heights, width, label=name)
    axes.axhline(ceiling, color="grey", linestyle="--", label="cuBLAS float16")
    axes.set_xticks(
        range(len(rates)), [case.replace(", ", "\n").replace("-", "-\n") for case in rates], fontsize=8
    )
    axes.set(ylabel="TFLOP/s, host memory to host memory", title=gpu)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=110)
