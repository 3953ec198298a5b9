"""Sweeps on a real Dask cluster."""

import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import dask
import distributed  # noqa: F401  It must set its defaults before a test changes one.
import pandas as pd
import pytest

from flows.jobs.sweep import dispatch
from flows.sizing import Work
from kde_tasks.blocks import DaskExecutor, Threads
from storage import open_store
from tests.flows.samples import assert_same_numbers, blobs, saved
from tests.services import dask_cluster, wait_until

SWEEP = ("sweep", "data.csv", "--methods", "lcv,mll,smooth-mll", "--dims", 2, "--format", "json")


@pytest.fixture
def on_cluster(dask_client):
    return "--scheduler", dask_client.scheduler.address


def test_whole_cells_give_the_numbers_of_threads(mllkde, on_cluster, s3):
    saved(blobs([60, 40]), "data.csv")
    expected = mllkde(*SWEEP).json()
    assert_same_numbers(mllkde(*SWEEP, *on_cluster, "--store", s3).json(), expected)
    assert all(record["reused"] for record in mllkde(*SWEEP, "--store", s3).json())


@pytest.mark.parametrize(("allowed", "elsewhere"), [("1", True), ("0", False)])
def test_much_small_work_gets_processes_unless_told_not_to(mllkde, monkeypatch, allowed, elsewhere):
    def process(cells, engine):
        return [{"status": "ok", "entropy": os.getpid(), "stderr": 0} for _ in cells]

    monkeypatch.setattr(dispatch, "compute_cells", process)
    monkeypatch.setattr("flows.cluster.usable_cores", lambda: 2)
    monkeypatch.setattr("flows.cluster.PROCESS_SECONDS", 1e-3)
    monkeypatch.setenv("MLLKDE_AUTO_WORKERS", allowed)
    saved(blobs([60, 50, 40]), "data.csv")
    records = mllkde("sweep", "data.csv", "--methods", "lcv", "--format", "json").json()
    assert {record["entropy"] != os.getpid() for record in records} == {elsewhere}


def test_many_small_blocks_give_the_numbers_of_memory(mllkde, on_cluster):
    saved(blobs([700]), "data.csv")
    in_blocks = (*on_cluster, "--block-rows", 128, "--store", "blocks")
    command = (*SWEEP, "--methods", "lcv,mll")
    assert_same_numbers(mllkde(*command, *in_blocks).json(), mllkde(*command).json())


def test_a_lone_long_cell_runs_its_folds_side_by_side(mllkde, on_cluster, monkeypatch):
    saved(blobs([300]), "data.csv")
    command = (*SWEEP, "--methods", "smooth-mll")
    expected, stages, run = mllkde(*command).json(), {}, DaskExecutor.run

    def counted(self, name, tasks):
        stages[name] = len(tasks)
        return run(self, name, tasks)

    monkeypatch.setattr(DaskExecutor, "run", counted)
    monkeypatch.setattr("flows.jobs.sweep.cells.fits_work", lambda *_: Work(60, 2**20))
    assert_same_numbers(mllkde(*command, *on_cluster, "--store", "folds").json(), expected)
    assert stages["fold_logs"] == 5 and "edges" not in stages
    assert (open_store("folds").location / "work").files() == []


@pytest.mark.parametrize(("method", "rows"), [("mll", 700), ("smooth-mll", 300)])
def test_many_small_blocks_give_the_bandwidths_of_memory(mllkde, on_cluster, method, rows):
    def kernels(store, *where):
        fit = ("fit", "data.csv", "--name", "model", "--method", method)
        assert mllkde(*fit, *where, "--store", store).status == 0
        assert mllkde("bandwidths", "model", "--out", "h.parquet", "--store", store).status == 0
        return pd.read_parquet("h.parquet")

    saved(blobs([rows], columns=4), "data.csv")
    expected = kernels("memory")
    assert len(expected) >= rows
    blockwise = kernels("blocks", *on_cluster, "--block-rows", 128)
    pd.testing.assert_frame_equal(blockwise, expected, rtol=1e-3, atol=1e-4)


def test_workers_that_cannot_see_the_store_are_found_first(mllkde, on_cluster, dask_client, s3):
    def point_at(url):
        os.environ["AWS_ENDPOINT_URL"] = url

    endpoint = os.environ["AWS_ENDPOINT_URL"]
    dask_client.run(point_at, f"{endpoint}/bucket")  # The same names there are other files.
    try:
        refused = mllkde("sweep", "example:iris", *on_cluster, "--store", s3)
    finally:
        dask_client.run(point_at, endpoint)
    assert refused.status == 2 and "cannot see the store" in refused.err
    assert open_store(s3).location.names() == []


def test_workers_of_another_version_are_found_first(mllkde, on_cluster, monkeypatch):
    monkeypatch.setattr("flows.worker_checks.package_version", lambda: "9.9")
    refused = mllkde("sweep", "example:iris", *on_cluster)
    assert refused.status == 2 and "install mllkde 9.9" in refused.err
    assert not Path("mllkde-store").exists()


def test_a_cell_that_kills_its_workers_fails_alone(mllkde, monkeypatch):
    real = dispatch.compute_cells

    def deadly(cells, engine):
        if any(cell.rows.label == "b" for cell in cells):
            os._exit(1)
        return real(cells, engine)

    monkeypatch.setattr(dispatch, "compute_cells", deadly)
    saved(blobs([60, 50, 40]), "data.csv")
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), dask_cluster(1) as client:
        address = client.scheduler.address
        done = mllkde("sweep", "data.csv", "--methods", "gaussian", "--scheduler", address)
    assert done.status == 1
    assert list(open_store().results()["status"]) == ["ok", "failed", "ok"]


def test_the_death_of_a_worker_repeats_none_of_its_finished_tasks(dask_client, tmp_path):
    def task(number):
        (tmp_path / f"{number}-{time.monotonic_ns()}").touch()
        wait_until(lambda: number < 9 or (tmp_path / "killed").exists())
        return number

    def kill_once_nine_are_done(name, done, total):
        if done == 9:
            wait_until(lambda: not any(dask_client.has_what().values()), "results to be freed", 20)
            for process in dask_client.run(os.getpid).values():
                os.kill(process, signal.SIGKILL)
            (tmp_path / "killed").touch()

    executor = DaskExecutor(dask_client, kill_once_nine_are_done)
    assert executor.run("tasks", [partial(task, number) for number in range(10)]) == [*range(10)]
    dask_client.wait_for_workers(2)
    assert len(list(tmp_path.glob("[0-8]-*"))) == 9


@pytest.mark.parametrize("where", ["threads", "dask"])
def test_giving_up_stops_queued_and_running_tasks(where, dask_client, tmp_path):
    def long_task():
        (tmp_path / f"started-{time.monotonic_ns()}-{threading.get_ident()}").touch()
        try:
            Threads().run("steps", [lambda: time.sleep(0.05)] * 20_000)
        finally:
            (tmp_path / f"stopped-{time.monotonic_ns()}-{threading.get_ident()}").touch()

    def count(prefix):
        return len(list(tmp_path.glob(f"{prefix}-*")))

    executor = Threads(2) if where == "threads" else DaskExecutor(dask_client)
    stream = executor.stream("tasks", [int, int] + [long_task] * 50)
    next(stream)
    wait_until(lambda: count("started"))
    stream.close()
    wait_until(lambda: count("stopped") == count("started"), "the tasks to stop", seconds=20)
    assert executor.run("after", [int] * 8) == [0] * 8
    assert count("started") < 10
