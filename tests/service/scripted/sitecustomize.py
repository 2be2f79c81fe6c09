"""Makes chosen runs misbehave inside real slots. Python loads it from PYTHONPATH at start.

A plug-in could do much of this, but would cost every slot seconds to load torch. A run's
script is the file named for its seed: it holds the name of one of the functions below, and
the test keeps it locked for as long as the run should go on.
"""

import ctypes
import fcntl
import os
import signal
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

MEGABYTE = 2**20
kept = []
# Frozen by chance with SQLite's lock in its keeper's hands, a slot would be killed.
keeper_writing = threading.Lock()


def many_steps(gate, should_stop):
    while not should_stop():
        try:
            return fcntl.flock(gate, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
    raise executor.Stopped


def one_step(gate, _):
    fcntl.flock(gate, fcntl.LOCK_SH)


def one_step_holding_the_gil(gate, _):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    ctypes.PyDLL(None).flock(gate.fileno(), fcntl.LOCK_SH)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def take_memory(*_, megabytes=640):
    kept.append(b"x" * (megabytes * MEGABYTE))


def outgrow_the_slot(gate, should_stop):
    take_memory(megabytes=1400)
    many_steps(gate, should_stop)


def meet_a_full_machine(gate, should_stop):
    with patch("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * MEGABYTE)):
        many_steps(gate, should_stop)


def fill_the_machine(gate, should_stop):
    take_memory()
    meet_a_full_machine(gate, should_stop)


def leave_memory_behind(gate, should_stop):
    take_memory()
    many_steps(gate, should_stop)


def freeze_before_finishing(gate, _):
    freeze_once(gate, attempts, "finish")


def freeze_while_finishing(gate, _):
    freeze_once(gate, attempts, "tally_values")


def freeze_once(gate, module, name):
    try:
        Path(gate.name).unlink()
    except FileNotFoundError:  # Another slot has begun the script too, and only one is to freeze.
        return
    original = getattr(module, name)

    def frozen(*arguments, **options):
        setattr(module, name, original)
        with keeper_writing if name == "finish" else nullcontext():
            signal.raise_signal(signal.SIGSTOP)
        return original(*arguments, **options)

    setattr(module, name, frozen)


def as_keepers_write(write):
    def guarded(*arguments):
        with keeper_writing:
            return write(*arguments)

    return guarded


def script_of(factors):
    return Path(os.environ["SCRIPTS"], str(factors.seed))


def follow_script(given, should_stop):
    if (script := script_of(given.factors)).exists():
        with script.open() as gate:
            action = globals().get(gate.read(), lambda *_: None)
            script.with_suffix(f".{os.getpid()}").touch()
            action(gate, should_stop)


def scripted_execute(self, given, should_stop, *rest):
    follow_script(given, should_stop)
    return execute(self, given, should_stop, *rest)


def scripted_together(self, runs, should_stop, plugin_keys):
    """A cohort follows its seed's script as a whole."""
    follow_script(runs[0], should_stop)
    return execute_together(self, runs, should_stop, plugin_keys)


def scripted_claim(*arguments, **options):
    taken = claim(*arguments, **options)
    script = taken and script_of(taken.factors)
    if script and script.exists() and script.read_text() == "lose_the_claims_reply":
        script.unlink()
        raise OperationalError("claim", None, OSError("server closed the connection"))
    return taken


if any("local.process" in word or "spawn_main" in word for word in sys.orig_argv):
    from unittest.mock import patch

    from sqlalchemy.exc import OperationalError

    from optsweep_core.storage import attempts, claims, workers
    from optsweep_core.training import executor

    execute, executor.Executor.execute = executor.Executor.execute, scripted_execute
    execute_together = executor.Executor.execute_together
    executor.Executor.execute_together = scripted_together
    claim, claims.claim = claims.claim, scripted_claim
    attempts.renew, workers.report = map(as_keepers_write, (attempts.renew, workers.report))
