"""Where a run's arrays live: NumPy's on a CPU, or torch's on a GPU.

Problems and optimizers are written once, with the operators that the two share and the few methods
of `Device`. A CPU uses NumPy, as a call to torch costs more than a step of a small problem.
"""
