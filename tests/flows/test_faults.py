"""After any fault, the same command gives an undisturbed run's numbers and repeats no work."""

import errno
import itertools
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from signal import SIGINT, SIGKILL

import numpy as np
import pandas as pd
import pytest

from storage import open_store
from storage.location import Location
from tests.flows.faults import (
    OWN_GROUP,
    PIPES,
    finished_blocks,
    recorded_writes,
    signal_before,
    signalling_command,
)
from tests.flows.samples import assert_same_numbers
from tests.needs import missing, program
from tests.services import ROOT, free_port, python, wait_until


def states():
    return list(open_store().runs()["state"])


@pytest.mark.parametrize(
    ("name", "part", "nth"),
    [
        ("few", "/datasets/", 2),
        ("few", "/sources/", 1),
        ("cells", "/parts/results", 9),
        ("cells", "/results.parquet", 1),
        ("cells", "/end.json", 1),
        ("blocks", "/work/", 30),
        ("blocks", "/parts/results", 2),
    ],
)
def test_a_killed_driver(recovers, commands, name, part, nth):
    assert signalling_command(part, nth, OWN_GROUP, SIGKILL, *commands[name])[0] == -SIGKILL
    assert states() == ([] if name == "few" else ["interrupted"])
    cells, blocks = recovers(name)
    assert {"few": not cells, "cells": cells, "blocks": blocks}[name]


def test_a_killed_ingest_leaves_no_dataset_or_the_earlier_one(mllkde, fault_data):
    def rows():
        return [it["rows"] for it in mllkde("datasets", "--format", "json").json() if it["named"]]

    assert mllkde("ingest", fault_data, "--name", "rows", "--where", "label = 'b'").status == 0
    command = ("ingest", fault_data, "--name", "rows")
    assert signalling_command("/datasets/", 5, OWN_GROUP, SIGKILL, *command)[0] == -SIGKILL
    assert rows() == [200]
    assert mllkde(*command).status == 0
    assert rows() == [720]


@pytest.mark.parametrize(
    ("part", "nth", "number"),
    [("/work/", 25, SIGKILL), ("/class-1/", 3, SIGKILL), ("/work/", 25, SIGINT)],
)
def test_an_interrupted_fit_resumes(mllkde, fault_data, monkeypatch, part, nth, number):
    command = ("fit", fault_data, "--name", "model", "--method", "mll", "--block-rows", 128)
    assert signalling_command(part, nth, OWN_GROUP, number, *command)[0] in (-SIGKILL, 130)
    assert mllkde("models", "--format", "json").json() == []
    blocks = finished_blocks(open_store())
    with recorded_writes(monkeypatch) as written:
        assert mllkde(*command).status == 0
    assert blocks and not blocks & written
    assert part == "/work/" or not any("/class-0/" in url for url in written)
    assert mllkde(*command[:-2], "--store", "other").status == 0
    rows = pd.read_csv(fault_data)
    scores = [open_store(at).model("model").score_samples(rows) for at in ("mllkde-store", "other")]
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "part", "nth", "options"),
    [
        ("few", "/datasets/", 2, ()),
        ("cells", "/parts/results", 2, ("--workers", 1)),
        ("blocks", "/work/", 20, ()),
    ],
)
def test_ctrl_c(recovers, commands, name, part, nth, options):
    status, err = signalling_command(part, nth, OWN_GROUP, SIGINT, *commands[name], *options)
    assert status == 130 and "Traceback" not in err, err
    assert states() == ([] if name == "few" else ["cancelled"])
    recovers(name)


def test_a_worker_that_is_killed_among_blocks_costs_nothing(
    mllkde, commands, undisturbed, dask_client
):
    worker, victim = min(dask_client.run(os.getpid).items())
    dask_client.run(signal_before, "/work/", 4, victim, SIGKILL, workers=[worker])
    done = mllkde(*commands["blocks"], "--scheduler", dask_client.scheduler.address)
    assert worker not in dask_client.nthreads()
    dask_client.wait_for_workers(2)
    assert_same_numbers(done.json(), undisturbed("blocks"))


def test_a_worker_that_is_killed_among_cells_costs_nothing(
    commands, undisturbed, dask_client, mllkde
):
    worker, victim = min(dask_client.run(os.getpid).items())
    command = (*commands["cells"], "--scheduler", dask_client.scheduler.address)
    status, err = signalling_command("/parts/results", 1, victim, SIGKILL, *command)
    wait_until(lambda: worker not in dask_client.nthreads())
    dask_client.wait_for_workers(2)
    assert status == 0, err
    assert_same_numbers(open_store().results().to_dict("records"), undisturbed("cells"))


@contextmanager
def own_cluster():
    """A scheduler with one worker, as Dask's commands start them. Gives its process and address."""
    port = free_port()
    address, quiet = f"tcp://127.0.0.1:{port}", ("--no-dashboard", "--dashboard-address")
    where = ("--host", "127.0.0.1", *quiet, "127.0.0.1:0")
    with (
        python("-m", "distributed.cli.dask_scheduler", "--port", port, *where) as scheduler,
        python("-m", "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", 1, *where),
    ):
        wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
        yield scheduler.pid, address


@pytest.mark.parametrize(
    ("name", "part", "nth"), [("blocks", "/parts/results", 1), ("blocks", "/work/", 2)]
)
def test_a_killed_scheduler(recovers, commands, name, part, nth):
    with own_cluster() as (scheduler, address):
        command = (*commands[name], "--scheduler", address)
        status, err = signalling_command(part, nth, scheduler, SIGKILL, *command)
    assert status == 1 and "Traceback" not in err, err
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
            assert_same_numbers(json.loads(out), undisturbed(name))
    assert len(open_store().results()) == 2 * len(undisturbed(name))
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
        mount -t tmpfs -o size=100k tmpfs "$MLLKDE_STORE" || exit 77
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
    assert_same_numbers(json.loads(done.stdout), undisturbed("blocks"))
