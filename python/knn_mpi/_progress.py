"""A progress bar for terminals and notebooks."""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Show = Callable[[float], object]
Progress = bool | Show


class _Bar:
    """One line that rewrites itself. It appears only once the work has taken a second."""

    WIDTH = 30

    def __enter__(self) -> Show:
        self._began = time.monotonic()
        self._line = ""
        return self._show

    def __exit__(self, failure: object, *_: object) -> None:
        if self._line:
            if failure is None:
                self._show(1.0)
            print(file=sys.stderr)

    def _show(self, share: float) -> None:
        seconds = time.monotonic() - self._began
        left = f", {seconds * (1 - share) / share:.0f} s left" if 0 < share < 1 else ""
        line = f"[{'#' * int(share * self.WIDTH):{self.WIDTH}}] {share:4.0%} in {seconds:.0f} s{left}"
        if seconds >= 1 and line != self._line:
            print(f"\r{line:{len(self._line)}}", end="", file=sys.stderr, flush=True)
            self._line = line


def shown(progress: Progress) -> AbstractContextManager[Show | None]:
    return nullcontext(progress) if callable(progress) else _Bar() if progress else nullcontext()
