"""Stores and inputs on S3, also while it fails."""

import random
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from flows.cluster import Cluster
from flows.job import Job
from flows.watch import Watcher
from storage import open_store
from storage.location import Location, PassingFault
from tests.flows.faults import faulty_proxy
from tests.flows.samples import assert_same_numbers


@pytest.fixture
def s3_with(s3, s3_server, monkeypatch):
    """Reach S3 through a faulty proxy, with retries that hardly wait."""
    monkeypatch.setattr("storage.location.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("flows.job.RETRY_DELAYS", [0] * 5)

    @contextmanager
    def faults(fault):
        with (
            faulty_proxy(s3_server["AWS_ENDPOINT_URL"], fault) as url,
            monkeypatch.context() as patch,
        ):
            patch.setenv("AWS_ENDPOINT_URL", url)
            yield

    return faults


def test_a_folder_on_s3_is_swept_into_a_store_there(mllkde, commands, undisturbed, fault_data, s3):
    header, *lines = fault_data.read_text().splitlines(keepends=True)
    for name, part in [("1.csv", lines[:300]), ("2.csv", lines[300:])]:
        (Location.of(s3) / "in" / name).write("".join([header, *part]).encode())
    command = ("sweep", f"{s3}/in", *commands["few"][2:], "--store", f"{s3}/store")
    assert_same_numbers(mllkde(*command).json(), undisturbed("few"))
    assert all(record["reused"] for record in mllkde(*command).json())
    store = open_store(f"{s3}/store").location
    assert not any(b"dummy" in bytes((store / file.path).read()) for file in store.files())


def test_s3_errors_are_ridden_out(mllkde, commands, undisturbed, s3, s3_with):
    dice = random.Random(0)
    with s3_with(lambda path: dice.choice([500, 503, "drop"] + [None] * 20)):
        records = mllkde(*commands["blocks"], "--store", s3).json()
    assert_same_numbers(records, undisturbed("blocks"))
    assert len(open_store(s3).results()) == len(records)


@pytest.mark.parametrize("moment", ["datasets/", "plan.json", "results-4", "end.json"])
def test_a_short_s3_outage_is_ridden_out(
    mllkde, commands, undisturbed, s3, s3_with, monkeypatch, moment
):
    began, ended = threading.Event(), threading.Event()
    clock = SimpleNamespace(sleep=lambda _: ended.set(), monotonic=lambda: 0)
    monkeypatch.setattr("flows.job.time", clock)

    def outage(path):
        """It lasts until the job has given up once, and waits."""
        if moment in path:
            began.set()
        return 503 if began.is_set() and not ended.is_set() else None

    with s3_with(outage):
        done = mllkde(*commands["cells"], "--store", s3)
    assert "again" in done.err
    assert_same_numbers(done.json(), undisturbed("cells"))
    assert_same_numbers(open_store(s3).results().to_dict("records"), undisturbed("cells"))


@pytest.mark.parametrize(("seconds", "attempts"), [(1, 6), (200, 36)])
def test_only_a_long_stage_gets_its_retries_afresh(tmp_path, monkeypatch, seconds, attempts):
    calls = []
    clock = SimpleNamespace(sleep=lambda _: None, monotonic=lambda: seconds * len(calls))
    monkeypatch.setattr("flows.job.time", clock)

    def failing():
        calls.append(1)
        raise PassingFault("Down.")

    with pytest.raises(PassingFault):
        Job(open_store(tmp_path), Cluster(), Watcher()).stage("Work", failing)
    assert len(calls) == attempts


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
