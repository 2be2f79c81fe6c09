"""The terms on which a slot's process starts and stops."""

import signal

# It must find these in its environment before it imports any numerical library.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)
# Schedulers warn with the second of these.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
