"""The terms on which a slot's process starts and stops."""

# It must find these in its environment before it imports any numerical library.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# It is killed so long after it was asked to stop.
EXIT_SECONDS = 5.0
