"""The one training loop, and the executor that takes a run from its factors to its result.

All that this package imports keeps to Python 3.12's syntax, for GPU hosts. So lazy imports are
named in `__lazy_modules__`, which an older Python ignores.
"""
