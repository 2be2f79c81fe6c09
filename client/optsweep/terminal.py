"""Writes to a terminal, where users' text must stay text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from optsweep_core.domain.replies import Sweep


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
    """Yields a function to call with each state of a sweep. A log gets a line for each tenth."""
    from rich import progress

    live = screen.is_interactive or screen.is_jupyter
    bar = progress.Progress(
        progress.BarColumn(bar_width=30),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=screen,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("")
    tenths, blocked = 0, None

    def show(sweep: Sweep) -> None:
        nonlocal tenths, blocked
        ended = sweep.total - sweep.counts.pending - sweep.counts.running
        if sweep.blocked and sweep.blocked != blocked:
            screen.print(literal(sweep.blocked, "yellow"))
        blocked = sweep.blocked
        if live:
            bar.update(task, total=sweep.total, completed=ended, description=tally(sweep))
            bar.start()
            bar.refresh()
        elif tenths < (tenths := 10 * ended // sweep.total) and not sweep.ended:
            screen.print(f"{ended:,}/{sweep.total:,} runs: {tally(sweep)}")

    try:
        yield show
    finally:
        if live:
            bar.stop()
