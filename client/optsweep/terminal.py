"""Writes to a terminal, where users' text must stay text."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console
from rich.text import Text

from optsweep_core.domain.service.replies import Sweep

BAR_WIDTH = 24


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def literal(text: str, style: str = "") -> Text:
    """Escape codes and other control characters are spelled out, and so do nothing."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return Text(text, style)


def tally(sweep: Sweep) -> str:
    """The runs by state, as in `300 done (12 reused), 2 running, 22 pending`."""
    reused = f" ({sweep.reused:,} reused)" if sweep.reused else ""
    others = sweep.counts.model_dump(exclude={"done"}).items()
    parts = (f"{count:,} {state}" for state, count in others if count)
    return ", ".join([f"{sweep.counts.done:,} done{reused}", *parts])


@contextmanager
def progress_bar(screen: Console) -> Iterator[Callable[[Sweep], None]]:
    """Yields a function to call with each state of a sweep. A log gets a line for each tenth.

    The bar is one line that is written over, which a notebook shows too. Rich's own bar shows
    nothing there without ipywidgets.
    """
    live = screen.is_interactive or screen.is_jupyter
    began, tenths, blocked, drawn = time.monotonic(), 0, None, ""

    def draw(line: str) -> None:
        nonlocal drawn
        if line or drawn:
            print(f"\r{line:{len(drawn)}}", end="" if line else "\r", file=screen.file, flush=True)
        drawn = line

    def show(sweep: Sweep) -> None:
        nonlocal tenths, blocked
        ended = sweep.total - sweep.counts.pending - sweep.counts.running
        if sweep.blocked and sweep.blocked != blocked:
            draw("")
            screen.print(literal(sweep.blocked, "yellow"))
        blocked = sweep.blocked
        if live:
            bar = ("█" * (BAR_WIDTH * ended // sweep.total)).ljust(BAR_WIDTH, "░")
            elapsed = timedelta(seconds=int(time.monotonic() - began))
            line = f"{bar} {100 * ended // sweep.total:3}% {elapsed} {tally(sweep)}"
            draw(line[: screen.width - 1])
        elif 10 * ended // sweep.total > tenths and not sweep.ended:
            tenths = 10 * ended // sweep.total
            print(f"{ended:,}/{sweep.total:,} runs: {tally(sweep)}", file=screen.file, flush=True)

    try:
        yield show
    finally:
        # A terminal that was closed cannot be written to, and that must not hide the reason.
        with suppress(OSError):
            if drawn:
                print(file=screen.file)
