"""One process of the local pool. Its arguments are its ends of two pipes.

It receives its orders, and then a sweep's id whenever there is new work. The pipe's end means stop,
so it never outlives its parent. Its one reply is its slot's id, or the reason why it has none.
"""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from optsweep_core.domain.errors import UserError
from optsweep_core.logs import configure_logging
from optsweep_worker.local.pool import Orders
from optsweep_worker.slots.environment import STOP_SIGNALS

IDLE_POLL_SECONDS = 0.5


def main(inbox: Connection[Any, Any], outbox: Connection[Any, Any]) -> None:
    # Imports make many objects and no garbage. These are not lazy, to overlap the parent's start.
    gc.disable()
    from optsweep_worker.recovery.children import new_family
    from optsweep_worker.slots.slot import Slot

    try:
        orders: Orders = inbox.recv()
    except EOFError:
        return
    configure_logging(orders.settings.log_level)
    try:
        slot = Slot(
            orders.settings,
            orders.device,
            orders.memory_bytes,
            family=new_family(),
            plugin_files=orders.plugin_files,
            private_to=orders.private_to,
        )
    except UserError as error:
        outbox.send(error)
        return
    gc.freeze()
    gc.enable()

    wake = threading.Event()

    def listen() -> None:
        with suppress(EOFError):
            while sweep_id := inbox.recv():
                if orders.private_to:
                    slot.serve_only(sweep_id)
                wake.set()
        slot.stop()
        wake.set()

    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: slot.stop())
    threading.Thread(target=listen, daemon=True).start()
    try:
        outbox.send(slot.id)
        while not slot.stopping:
            wake.clear()
            if not slot.run_one() and not slot.stopping:
                wake.wait(IDLE_POLL_SECONDS)
    finally:
        slot.close()


if __name__ == "__main__":
    ends = [int(number) for number in sys.argv[1:]]
    for end in ends:
        os.set_inheritable(end, False)  # A program that a plug-in starts must not hold them open.
    main(Connection(ends[0], writable=False), Connection(ends[1], readable=False))
    sys.stdout.flush()
    os._exit(0)  # Tearing down the libraries takes longer than many a sweep.
