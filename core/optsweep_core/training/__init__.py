"""Models, optimizers and the one training loop. Only this package loads torch.

It keeps to Python 3.12's syntax, for GPU hosts. So it names its lazy imports in
`__lazy_modules__`, which an older Python ignores.
"""
