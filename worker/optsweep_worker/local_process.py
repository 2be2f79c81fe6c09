"""One process of the local pool.

Its standard input brings JSON lines: first its orders, then a sweep's id whenever there is
new work. End of input means stop, so it never outlives its parent. Its one line of output
says that it is ready, or why it cannot be.
"""

import gc
import json
import os
import signal
import sys
import threading
from pathlib import Path

from optsweep_core.domain.errors import UserError
from optsweep_core.logs import configure_logging
from optsweep_core.settings import Settings

IDLE_POLL_SECONDS = 0.5


def main() -> None:
    # Whatever a plug-in prints goes to the log, and not into the reply.
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Imports make many objects and no garbage. These are not lazy, to overlap the parent's start.
    gc.disable()
    from optsweep_worker.children import new_family
    from optsweep_worker.slot import Slot

    if not (line := sys.stdin.readline()):
        return
    orders = json.loads(line)
    settings = Settings(**orders["settings"])
    configure_logging(settings.log_level)
    try:
        slot = Slot(
            settings,
            orders["device"],
            orders["memory_bytes"],
            family=new_family(),
            plugin_files=[Path(file) for file in orders["plugin_files"]],
            private_to=orders["private_to"],
        )
    except UserError as error:
        print(json.dumps({"error": str(error).removesuffix(".")}), file=reply, flush=True)
        return
    gc.freeze()
    gc.enable()

    wake = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            if orders["private_to"]:
                slot.serve_only(json.loads(line))
            wake.set()
        slot.stop()
        wake.set()

    signal.signal(signal.SIGTERM, lambda *_: slot.stop())
    threading.Thread(target=listen, daemon=True).start()
    try:
        print(json.dumps({"id": slot.id}), file=reply, flush=True)
        while not slot.stopping:
            wake.clear()
            if not slot.run_one() and not slot.stopping:
                wake.wait(IDLE_POLL_SECONDS)
    finally:
        slot.close()


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # Tearing down the libraries takes longer than many a sweep.
