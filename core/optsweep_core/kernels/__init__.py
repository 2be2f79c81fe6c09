"""All compiled code. `benchmarks/kernels.py` sets each kernel beside its plain equivalent."""
