"""The `optsweep` command."""

import os

import typer

app = typer.Typer()


@app.command()
def serve(host: str = "127.0.0.1", port: int = 8000, workers: int = os.cpu_count() or 1) -> None:
    from optsweep.hosting.serve import serve

    serve(host, port, workers)


@app.command()
def worker(device: str = "cpu", concurrency: int = 1) -> None:
    from optsweep.hosting.configuration import read_settings
    from optsweep_worker.celery_worker import run_worker

    raise typer.Exit(run_worker(read_settings(), device, concurrency))


def main() -> None:
    app()
