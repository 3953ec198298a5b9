"""After any fault, the same command gives an undisturbed run's numbers and repeats no work."""

import errno
import http.client
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from flows.cli import run
from storage import open_store
from storage.location import Location
from tests.flows.samples import assert_same_numbers, blobs, by_cell, saved
from tests.needs import missing, program
from tests.services import ROOT, dask_cluster, free_port, python, wait_until

SWEEPS = {
    "cells": ("--methods", "lcv,mll", "--samples", "100,200,all", "--repeats", 6),
    "blocks": ("--methods", "mll,lcv", "--protocol", "loo", "--block-rows", 128),
    "few": ("--methods", "gaussian"),
}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

# The command, which signals its process group just before its nth write of a matching file.
DRIVER = """
import itertools, os, sys
from flows.cli import main
from storage.location import Location

number, part, nth = int(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
write, seen = Location.write, itertools.count(1)

def signalling(location, content):
    if part in location.url and next(seen) == nth:
        os.killpg(0, number)
    write(location, content)

Location.write = signalling
main()
"""
CLUSTER = """
import sys, time
from tests.services import dask_cluster

if __name__ == "__main__":
    with dask_cluster(1, scheduler_port=int(sys.argv[1])):
        print("up", flush=True)
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    data = saved(blobs([600, 500]), tmp_path_factory.mktemp("faults") / "data.csv")
    return {name: ("sweep", data, "--format", "json", *more) for name, more in SWEEPS.items()}


@pytest.fixture(scope="module")
def undisturbed(commands, tmp_path_factory):
    store = tmp_path_factory.mktemp("undisturbed")
    records = {}
    for name, command in commands.items():
        assert run([*map(str, command), "--store", str(store)]) == 0
        records[name] = open_store(store).results("last").to_dict("records")
    return records


@pytest.fixture
def recovers(mllkde, commands, undisturbed, monkeypatch):
    """Run the command again, and check its numbers and what it took over."""

    def check(name, *options, place="mllkde-store"):
        store = open_store(place)
        earlier = store.results().to_dict("records")
        work = store.location / "work"
        blocks = {str(work / file.path) for file in work.files() if "-of-1/c." in file.path}
        written, write = set(), Location.write
        with monkeypatch.context() as patch:
            patch.setattr(Location, "write", lambda at, x: written.add(at.url) or write(at, x))
            records = mllkde(*commands[name], *options, "--store", place).json()
        assert_same_numbers(records, undisturbed[name])
        assert_same_numbers(store.results("last").to_dict("records"), undisturbed[name])
        assert {cell for cell, yes in by_cell(records, "reused").items() if yes} == set(
            by_cell(earlier)
        )
        assert not blocks & written
        assert work.files() == []
        return len(earlier), len(blocks)

    return check


def states():
    return list(open_store().runs()["state"])


def has_saved(pattern, count=1):
    return lambda: len(list(Path("mllkde-store").glob(pattern))) >= count


@pytest.mark.parametrize(
    ("name", "part", "nth"),
    [
        ("few", "/datasets/", 1),
        ("few", "/datasets/", 4),
        ("few", "/sources/", 1),
        ("cells", "/parts/results", 3),
        ("cells", "/parts/results", 20),
        ("cells", "/results.parquet", 1),
        ("cells", "/end.json", 1),
        ("blocks", "/work/", 9),
        ("blocks", "/work/", 30),
        ("blocks", "/parts/results", 2),
    ],
)
def test_a_killed_driver(recovers, commands, name, part, nth):
    with python("-c", DRIVER, signal.SIGKILL.value, part, nth, *commands[name]) as driver:
        assert driver.wait() == -signal.SIGKILL
    assert states() == ([] if name == "few" else ["interrupted"])
    cells, blocks = recovers(name)
    assert {"few": not cells, "cells": cells, "blocks": blocks}[name]


@pytest.mark.parametrize(
    ("name", "part", "nth", "options"),
    [
        ("few", "/datasets/", 2, ()),
        ("cells", "/parts/results", 5, ()),
        ("cells", "/parts/results", 2, ("--workers", 2)),
        ("blocks", "/work/", 20, ()),
    ],
)
def test_ctrl_c(recovers, commands, name, part, nth, options):
    command = (signal.SIGINT.value, part, nth, *commands[name], *options)
    with python("-c", DRIVER, *command, **PIPES) as driver:
        _, err = driver.communicate()
    assert driver.returncode == 130 and "Traceback" not in err, err
    assert states() == ([] if name == "few" else ["cancelled"])
    recovers(name)


@pytest.mark.parametrize(
    ("name", "pattern"), [("cells", "runs/*/parts/results-1*"), ("blocks", "work/*/*/*/c.2*")]
)
def test_a_killed_worker_costs_nothing(recovers, commands, undisturbed, name, pattern):
    with dask_cluster() as client:
        victim = min(client.run(os.getpid).values())
        command = (*commands[name], "--scheduler", client.scheduler.address)
        with python("-m", "flows.cli", *command, **PIPES) as driver:
            wait_until(has_saved(pattern), pause=0.002)
            os.kill(victim, signal.SIGKILL)
            assert states() == ["running"]
            out, err = driver.communicate()
    assert driver.returncode == 0, err
    assert_same_numbers(json.loads(out), undisturbed[name])


@pytest.mark.parametrize(
    ("name", "pattern"), [("cells", "runs/*/parts/results-2*"), ("blocks", "work/*/*/*/c.2*")]
)
def test_a_killed_scheduler(recovers, commands, name, pattern):
    port = free_port()
    with python("-c", CLUSTER, port, stdout=subprocess.PIPE) as scheduler:
        assert scheduler.stdout.readline() == "up\n"
        command = (*commands[name], "--scheduler", f"tcp://127.0.0.1:{port}")
        with python("-m", "flows.cli", *command, **PIPES) as driver:
            wait_until(has_saved(pattern), pause=0.002)
            scheduler.kill()
            _, err = driver.communicate()
    assert driver.returncode == 1 and "Traceback" not in err, err
    assert "scheduler was lost" in err.splitlines()[-1]
    assert states() == ["failed"]
    assert any(recovers(name))


@pytest.mark.parametrize("name", ["cells", "blocks"])
def test_two_drivers_at_once(mllkde, commands, undisturbed, name):
    command = ("-m", "flows.cli", *commands[name])
    with python(*command, **PIPES) as first, python(*command, **PIPES) as second:
        for driver in (first, second):
            out, err = driver.communicate()
            assert driver.returncode == 0, err
            assert_same_numbers(json.loads(out), undisturbed[name])
    assert len(open_store().results()) == 2 * len(undisturbed[name])
    assert all(record["reused"] for record in mllkde(*commands[name]).json())
    assert (open_store().location / "work").files() == []


def test_a_disk_that_fills_at_any_write(mllkde, recovers, commands, monkeypatch):
    write = Location.write
    for room in itertools.count():
        left = iter(range(room))

        def filling(location, content, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), location.url)
            write(location, content)

        with monkeypatch.context() as patch:
            patch.setattr(Location, "write", filling)
            stopped = mllkde(*commands["few"], "--store", f"store-{room}")
        if stopped.status == 0:
            break
        assert stopped.status == 1 and "No space left" in stopped.err.splitlines()[-1]
        recovers("few", place=f"store-{room}")
    assert room > 10


def test_a_disk_that_is_really_full(commands, undisturbed, tmp_path):
    script = """
        mount -t tmpfs -o size=160k tmpfs "$MLLKDE_STORE" || exit 77
        "$@" && exit 3
        mount -o remount,size=16m "$MLLKDE_STORE" && "$@"
    """
    private = (program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, "sh")
    command = [*private, sys.executable, "-m", "flows.cli", *map(str, commands["blocks"])]
    settings = {**os.environ, "MLLKDE_STORE": str(tmp_path)}
    done = subprocess.run(command, env=settings, cwd=ROOT, text=True, **PIPES)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        missing("permission to mount a small disk in a private namespace")
    assert done.returncode == 0 and "mllkde: No space left on device" in done.stderr, done.stderr
    assert_same_numbers(json.loads(done.stdout), undisturbed["blocks"])


@contextmanager
def faulty_proxy(endpoint, fault):
    """Relays requests to S3, unless `fault(path)` gives a status or says to `drop` the answer."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            verdict = fault(self.path)
            if isinstance(verdict, int):
                return self.send_error(verdict)
            upstream = http.client.HTTPConnection(endpoint.removeprefix("http://"))
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            if verdict == "drop":
                return None
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(answer.read())

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def s3_with(s3, s3_server, monkeypatch):
    """Reach S3 through a faulty proxy, with retries that hardly wait."""
    monkeypatch.setattr("storage.location.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("flows.job.RETRY_DELAYS", [0.3] * 5)

    @contextmanager
    def faults(fault):
        with (
            faulty_proxy(s3_server["AWS_ENDPOINT_URL"], fault) as url,
            monkeypatch.context() as patch,
        ):
            patch.setenv("AWS_ENDPOINT_URL", url)
            yield

    return faults


def test_s3_errors_are_ridden_out(mllkde, commands, undisturbed, s3, s3_with):
    dice = random.Random(0)
    with s3_with(lambda path: dice.choice([500, 503, "drop"] + [None] * 20)):
        records = mllkde(*commands["blocks"], "--store", s3).json()
    assert_same_numbers(records, undisturbed["blocks"])
    assert len(open_store(s3).results()) == len(records)


@pytest.mark.parametrize("moment", ["datasets/", "plan.json", "results-4", "end.json"])
def test_a_short_s3_outage_is_ridden_out(mllkde, commands, undisturbed, s3, s3_with, moment):
    began = []

    def outage(path):
        if moment in path:
            began.append(time.monotonic())
        return 503 if began and time.monotonic() < began[0] + 0.8 else None

    with s3_with(outage):
        done = mllkde(*commands["cells"], "--store", s3)
    assert "again" in done.err
    assert_same_numbers(done.json(), undisturbed["cells"])
    assert_same_numbers(open_store(s3).results().to_dict("records"), undisturbed["cells"])


def test_a_long_s3_outage_stops_the_run_and_loses_nothing(mllkde, recovers, commands, s3, s3_with):
    down = threading.Event()

    def outage(path):
        if "results-6" in path:
            down.set()
        return 503 if down.is_set() else None

    with s3_with(outage):
        stopped = mllkde(*commands["cells"], "--store", s3)
    assert stopped.status == 1 and "503" in stopped.err and "dummy" not in stopped.err
    assert any(recovers("cells", place=s3))
