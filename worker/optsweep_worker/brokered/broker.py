"""Celery's configuration. Redis only wakes workers: SQL owns every run, so it may lose anything."""

import os

from celery import Celery

from optsweep_core.domain.errors import Invalid
from optsweep_core.settings import Settings

TASK = "optsweep.run"


def queue_name(device_kind: str) -> str:
    return f"optsweep.{device_kind}"


def create_celery(settings: Settings) -> Celery:
    if not (url := settings.broker_url or "").startswith(("redis://", "rediss://")):
        fix = "Set it, as for the server, to a URL such as redis://localhost:6379/0"
        raise Invalid("it is not a Redis URL", field="OPTSWEEP_BROKER_URL", fix=fix)
    if any(mark in url.partition("://")[2].rpartition("@")[0] for mark in "/?#"):
        # The URL would be cut inside the password, and a part of that would reach the log.
        fix = "Percent-encode it, or give it as OPTSWEEP_BROKER_PASSWORD"
        raise Invalid("its password holds /, ? or #", field="OPTSWEEP_BROKER_URL", fix=fix)
    # Celery would let these, which are meant for some other program, overrule our settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("optsweep")
    app.conf.update(
        broker_url=url,
        broker_password=settings.broker_password,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            # Acknowledge in memory. An acknowledgement sent while Redis is down is never made
            # again, and the worker, with its one task still out, would never ask for another.
            "ack_emulation": False,
            "socket_timeout": 10,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
        },
        task_acks_late=True,
        task_ignore_result=True,
        task_publish_retry=False,
        # A run that kills its worker would loop. SQL counts its attempts instead.
        task_reject_on_worker_lost=False,
        worker_prefetch_multiplier=1,
        # Forking breaks CUDA and OpenMP.
        worker_pool_start_method="spawn",
        # At the default, a new child is killed while it loads torch.
        worker_proc_alive_timeout=120,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    return app
