"""A million small runs with their traces, from submit to done, on SQLite with two workers."""

from benchmarks.labs import embedded, finish
from benchmarks.report import figure, timed
from benchmarks.small_runs import SPEC


def main():
    with embedded() as lab:
        finish(lab, SPEC)
        seconds, _ = timed(lambda: finish(lab, SPEC | {"seed": {"min": 1, "max": 10_000}}))
        figure("A million small runs", seconds, "s", at_most=120)


if __name__ == "__main__":
    main()
