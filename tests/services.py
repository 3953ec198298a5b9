"""Real servers on loopback, as fixtures that tests share: Dask, Prefect and S3."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DUMMY_KEYS = {
    "AWS_ACCESS_KEY_ID": "dummy-key-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_REGION": "us-east-1",
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, what="the condition", seconds=120, pause=0.02):
    """The first true value of `condition()`, which may raise OSError meanwhile."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(pause)
    pytest.fail(f"waited {seconds} s for {what}")


def http(url, method="GET", body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


@contextmanager
def python(*arguments, env=None, **options):
    """A Python process, which is killed at the end along with its children."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        start_new_session=True,
        text=True,
        **quiet | options,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path_factory):
    """Keep tests away from the developer's own store, cluster, Prefect server and cloud keys."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "PREFECT_", "MLLKDE_S", "MLLKDE_AUTO")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path_factory.getbasetemp() / "prefect-client"))


@dataclass
class Finished:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def mllkde(capsys, monkeypatch, tmp_path):
    """Run a command in this process, in an empty folder that gets the default store."""
    from flows.cli import run

    def command(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return command


@pytest.fixture(scope="session")
def s3_server():
    """The environment that reaches an S3 server."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    with python("-m", "moto.server", "-H", "127.0.0.1", "-p", port, env=DUMMY_KEYS):
        wait_until(lambda: http(f"{endpoint}/bucket", "PUT") is not None, "the S3 server")
        yield {**DUMMY_KEYS, "AWS_ENDPOINT_URL": endpoint}


@pytest.fixture
def s3(s3_server, no_outside_settings, monkeypatch):
    """A new `s3://` prefix, which this process can reach."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex}"


@contextmanager
def dask_cluster(workers=2, **options):
    """A client of worker processes with one thread each."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def dask_client(s3_server):
    """Two workers that can reach the S3 server. `.scheduler.address` is for `--scheduler`."""
    with dask_cluster(env=s3_server) as client:
        yield client


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The API address of a Prefect server. Give it to a subprocess as PREFECT_API_URL."""
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    settings = {
        "PREFECT_HOME": str(tmp_path_factory.mktemp("prefect-server")),
        "PREFECT_API_URL": api,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    start = ("-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port)
    with python(*start, env=settings):
        wait_until(lambda: http(f"{api}/health"), "the Prefect server", pause=0.2)
        yield api
