"""Keeps each device's queue stocked with one task for each run that is soon to start.

A task carries no run id. So the dispatcher needs no state: it replaces a lost task without
knowing of the loss, and a spare one does nothing.
"""

from typing import Any

from celery import uuid

from optsweep_core.settings import Settings
from optsweep_core.storage import claims
from optsweep_core.storage.database import Database
from optsweep_worker.brokered.broker import TASK, create_celery, queue_name

# Enough that a slot with very short runs does not run dry between two ticks.
TASKS_PER_SLOT = 16
BUSY_SECONDS = 0.025
IDLE_SECONDS = 0.5


class Dispatcher:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._app = db, create_celery(settings)
        self._connection: Any = None
        self._pause = IDLE_SECONDS

    def tick(self) -> float:
        wanted = claims.demand(self._db, TASKS_PER_SLOT)
        try:
            sent = sum(self._stock(queue_name(device), count) for device, count in wanted.items())
        except Exception:
            self.close()
            raise
        self._pause = BUSY_SECONDS if sent else min(2 * self._pause, IDLE_SECONDS)
        return self._pause

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.collect()

    def _stock(self, queue: str, wanted: int) -> int:
        if self._connection is None:
            self._connection = self._app.connection_for_write()
            self._connection.ensure_connection(max_retries=0)
        # Kombu keeps a queue's tasks of the default priority in the Redis list of that name.
        lacking = max(wanted - int(self._connection.default_channel.client.llen(queue)), 0)
        producer = self._app.amqp.Producer(self._connection, auto_declare=False)
        with producer.batch():
            for _ in range(lacking):
                # `send_task` would spend three times as long on routing and results.
                task = self._app.amqp.create_task_message(uuid(), TASK, ignore_result=True)
                producer.publish(task.body, queue, headers=task.headers, serializer="json")
        return lacking
