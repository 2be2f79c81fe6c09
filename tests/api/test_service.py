import asyncio
import subprocess
import sys

import httpx2
import psutil
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.lab import SMALL, Lab


@pytest.fixture(scope="module")
def on_postgres(postgres, tmp_path_factory):
    """PostgreSQL is the stricter of the two databases about what it is sent."""
    url = postgres.new_database()
    with Lab(tmp_path_factory.mktemp("postgres"), workers=1, database_url=url) as lab:
        yield lab


def test_the_api_process_never_loads_torch():
    code = "import sys, optsweep_cli.hosting.serve; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_workers_and_metrics_tell_what_is_there(lab):
    lab.run(SMALL)
    assert [(slot["device"], slot["threads"]) for slot in lab.slots()][:2] == [("cpu", 1)] * 2
    families = text_string_to_metric_families(lab.http.get("/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["optsweep_workers", "cpu"] == 2
    assert found["optsweep_runs", "done"] >= 1
    assert found["optsweep_request_seconds_count", "POST", "/v1/sweeps", "202"] >= 1


def test_the_documents_examples_work(lab):
    body = lab.get("/openapi.json")["paths"]["/v1/sweeps"]["post"]["requestBody"]["content"]
    assert lab.wait(lab.submit(body["application/json"]["example"]))["state"] == "done"
    plan = lab.http.post("/v1/sweeps/plan", content=body["application/yaml"]["example"])
    assert plan.json()["total"] == 324


def test_two_hundred_waiting_clients_take_no_threads_or_connections(on_postgres):
    lab = on_postgres
    path = f"/v1/sweeps/{lab.submit(SMALL | {'hardware': 'nowhere'})}"

    def busy_connections():
        query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        with psycopg.connect(lab.env["OPTSWEEP_DATABASE_URL"]) as connection:
            return connection.execute(query).fetchone()[0]

    async def crowd():
        limits = httpx2.Limits(max_connections=None)
        async with httpx2.AsyncClient(base_url=lab.url, limits=limits, timeout=100) as http:
            waits = [asyncio.create_task(http.get(f"{path}?wait=90")) for _ in range(100)]
            requests = [http.build_request("GET", f"{path}/events") for _ in range(100)]
            streams = await asyncio.gather(*(http.send(r, stream=True) for r in requests))
            assert (await asyncio.to_thread(lambda: lab.wait(lab.submit(SMALL))))["state"] == "done"
            assert not any(wait.done() for wait in waits)
            assert busy_connections() < 20
            assert psutil.Process(lab.server.pid).num_threads() < 100
            await http.post(f"{path}/cancel")
            return [(await wait).text for wait in waits] + [
                (await stream.aread()).decode() for stream in streams
            ]

    assert sum('"state":"cancelled"' in text for text in asyncio.run(crowd())) == 200


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(on_postgres, tmp_path):
    lab = on_postgres
    lab.run(SMALL | {"seed": [0, 1], "lr": [0.01, 10]})
    options = ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
    options += [
        "--phases",
        "examples,fuzzing",
        "--max-examples",
        "15",
        "--exclude-method",
        "DELETE",
    ]
    # Waiting is tested above. Here a generated `wait` would only stall the run.
    options += ["--exclude-path", "/v1/sweeps/{sweep_id}/events", "--suppress-health-check", "all"]
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{lab.url}/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert "Traceback" not in lab.log.read_text()
