"""The stack of `mllkde up`: schedules, the UI, cancelling and stopping. Tests share one stack."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect, sync_playwright

import flows
from flows.stack import running_stack
from tests.flows.samples import blobs, by_cell, saved
from tests.needs import ROOT, program
from tests.ops.stack import up
from tests.services import free_port, wait_until

HOSTILE = "<img src=x onerror=alert(1)> **b**"
NIGHTLY = 'data = "days/*.csv"\nlabel = "label"\nmethods = ["lcv", "gaussian"]\ndims = [2]'
SLOW = ("--methods", "lcv", "--block-rows", 1024)
HOUR = (datetime.now(UTC).hour + 18) % 24
LATER = ("--cron", f"0 {HOUR} * * *")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    np.save(folder / "large.npy", np.random.default_rng(0).normal(size=(200_000, 12)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        patch.setenv("DO_NOT_TRACK", "1")
        patch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")  # The stack must not use it.
        patch.setenv("no_proxy", "")
        patch.delenv("NO_PROXY", raising=False)
        with up(folder) as started:
            yield started


@pytest.fixture
def mllkde(mllkde, stack, monkeypatch):
    monkeypatch.chdir(stack.folder)
    return mllkde


@pytest.fixture(scope="module")
def fired(stack):
    """A schedule's first run, and the one that its clock starts after more rows of class a came."""
    days = stack.folder / "specs" / "days"
    days.mkdir(parents=True)
    saved(blobs([120, 100, 80]).replace({"c": HOSTILE}), days / "1.csv")
    (days.parent / "nightly.toml").write_text(NIGHTLY)
    more = blobs([60], seed=1)
    more["x0"] += 3  # This would turn a basis that was fitted afresh.
    with stack.command("schedule", "specs/nightly.toml", "--every", "15s") as command:
        assert command.wait() == 0, command.stderr.read()
    wait_until(lambda: len(stack.store.runs()), "the first run to read its data", 300, pause=0.2)
    saved(more, days / "2.csv")
    begun = ("RUNNING", "COMPLETED", "FAILED", "CRASHED")
    wait_until(lambda: stack.flow_runs("nightly", *begun)[1:], "the second run", 300, pause=0.3)
    (schedule,) = stack.api("deployments/filter", deployments={"name": {"any_": ["nightly"]}})
    stack.api(f"deployments/{schedule['id']}/pause_deployment")
    return stack.wait_for_run("nightly"), stack.wait_for_run("nightly", number=2)


@pytest.fixture(scope="module")
def page(stack):
    """Chromium, logged in to the UI. It can reach no other host."""
    with sync_playwright() as playwright:
        only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[only_here])
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.goto(stack.ui)
        page.locator("input").fill(stack.password)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        yield page
        browser.close()


def processes(stack):
    first = psutil.Process(stack.process.pid)
    return [first, *first.children(recursive=True)]


def have_ended(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(runs, processes))


def test_it_listens_on_loopback_behind_a_password_and_tls(stack, mllkde):
    sockets = [found for process in processes(stack) for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    assert httpx.post(f"{stack.ui}/api/flows/filter", trust_env=False).status_code == 401
    assert running_stack(stack.store).scheduler.startswith("tls://")
    assert Path(stack.printed["Logs"]).stat().st_mode & 0o77 == 0
    assert stack.password not in str(stack.printed)
    again = mllkde("up")
    assert again.status == 2 and stack.ui in again.err


def test_a_schedule_fires_and_then_computes_only_what_changed(stack, fired, mllkde):
    assert fired[1]["auto_scheduled"]
    first, second = (stack.cells(run) for run in fired)
    assert [cell["status"] for cell in first] == ["ok"] * 6
    changed = [cell for cell in second if not cell["reused"]]
    assert {(cell["class"], cell["samples"]) for cell in changed} == {("a", 180)}
    unchanged = by_cell([cell for cell in second if cell["reused"]])
    assert len(unchanged) == 4 and unchanged.items() <= by_cell(first).items()
    documented = re.search(r'--sql "(.*?)"', (ROOT / "docs" / "cluster.md").read_text(), re.S)[1]
    history = mllkde("results", "--sql", documented, "--format", "json").json()
    of_a = [row for row in history if row["class"] == "a" and row["method"] == "lcv"]
    assert [row["samples"] for row in of_a[:2]] == [120, 180]
    assert of_a[0]["entropy"] < of_a[1]["entropy"]


def test_the_ui_shows_the_run_its_table_and_its_plot(stack, fired, page):
    run = fired[0]

    def open_artifact(key):
        page.goto(f"{stack.ui}/runs/flow-run/{run['id']}?tab=Artifacts")
        page.get_by_text(key, exact=True).click()

    page.goto(f"{stack.ui}/runs/flow-run/{run['id']}?tab=Logs")
    for text in (run["name"], "Compute 6 cells", "6 cells computed, 0 reused"):
        expect(page.get_by_text(text).first).to_be_visible()
    link = page.get_by_role("link", name=stack.printed["Dask dashboard"])
    assert "Bokeh" in httpx.get(link.get_attribute("href"), trust_env=False, timeout=60).text
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("6 of 6 cells")).to_be_visible()

    open_artifact("entropies")
    for cell in stack.cells(run):
        row = page.get_by_role("row").filter(has_text=f"{cell['entropy']:.3f}")
        expect(row.get_by_role("cell", name=cell["class"], exact=True).first).to_be_visible()
    assert HOSTILE in {cell["class"] for cell in stack.cells(run)}

    open_artifact("entropy-by-class")
    plot = page.locator("img[src^='data:image/png']")
    expect(plot).to_be_visible()
    assert plot.evaluate("image => image.naturalWidth") > 400


def test_the_run_form_is_typed_and_described_and_starts_a_run(stack, page):
    registered = stack.api("deployments/filter", deployments={"name": {"any_": ["on-demand"]}})
    by_entry = {found["entrypoint"]: found["id"] for found in registered}
    assert by_entry.keys() == {f"flows.{name}" for name in flows.__all__}
    saved(blobs([50]).drop(columns="label"), stack.folder / "relative.csv")

    def submitted():
        page.goto(f"{stack.ui}/deployments/deployment/{by_entry['flows.sweep']}/run")
        expect(page.get_by_text("The estimators to compare.")).to_be_visible()
        expect(page.get_by_role("switch", name="unique")).to_be_visible()
        page.locator("textarea").nth(0).fill("relative.csv")
        page.locator("textarea").nth(1).fill("gaussian")
        with suppress(BrowserTimeout):
            with page.expect_response("**/create_flow_run", timeout=30_000) as answer:
                page.get_by_role("button", name="Submit").click()
            return answer.value.ok

    assert any(submitted() for _ in range(3))  # Rarely, Prefect's form makes no run.

    run = stack.wait_for_run("sweep relative.csv")
    assert [(cell["method"], cell["samples"]) for cell in stack.cells(run)] == [("gaussian", 50)]
    assert stack.store.runs().set_index("flow_run")["schedule"].isna()[run["id"]]


def test_cancelling_a_command_in_the_ui_stops_the_cluster(stack, page):
    with stack.dask() as dask, stack.command("sweep", "large.npy", *SLOW) as command:
        (run,) = wait_until(lambda: stack.flow_runs("sweep large.npy", "RUNNING"), pause=0.3)
        page.goto(f"{stack.ui}/runs/flow-run/{run['id']}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Cancel").click()
        wait_until(lambda: is_computing(stack, dask), "the cluster to compute", pause=0.2)

        page.get_by_role("button", name="Cancel Flow Run").click()

        assert command.wait() == 130
        page.goto("about:blank")
        wait_until(lambda: is_idle(dask), "the cluster to stop", pause=0.2)
    assert stack.flow_runs("sweep large.npy", "CANCELLED")
    assert stack.store.runs()["state"].iloc[-1] == "cancelled"


def is_computing(stack, dask):
    return "running" in set(stack.store.runs()["state"]) and not is_idle(dask)


def is_idle(dask):
    return not any(dask.run(lambda dask_worker: len(dask_worker.active_threads)).values())


def test_runs_of_a_schedule_never_overlap_and_can_be_cancelled(stack, mllkde):
    Path("slow.toml").write_text('data = "large.npy"\nmethods = "lcv"')
    assert mllkde("schedule", "slow.toml", *LATER).status == 0
    mllkde("schedule", "run", "slow")
    (running,) = wait_until(lambda: stack.flow_runs("slow 2", "RUNNING"), pause=0.3)

    second = re.search(r"[\w-]{36}", mllkde("schedule", "run", "slow").out)[0]

    skipped = {"id": {"any_": [second]}, "state": {"type": {"any_": ["CANCELLED"]}}}
    wait_until(lambda: stack.api("flow_runs/filter", flow_runs=skipped), pause=0.3)
    listed = mllkde("schedule", "list", "--format", "json").json()
    assert [row["state"] for row in listed if row["name"] == "slow"] == ["Running"]
    with stack.dask() as dask:
        wait_until(lambda: is_computing(stack, dask), "the cluster to compute", pause=0.2)
        stack.api(f"flow_runs/{running['id']}/set_state", state={"type": "CANCELLING"})
        wait_until(lambda: stack.flow_runs("slow 2", "CANCELLED"), pause=0.3)
        wait_until(lambda: is_idle(dask), "the cluster to stop", pause=0.2)
    assert stack.store.runs().query("schedule == 'slow'")["state"].tolist() == ["cancelled"]


def test_schedules_are_created_updated_listed_and_removed(stack, mllkde):
    def listed():
        rows = mllkde("schedule", "list", "--format", "json").json()
        return [row for row in rows if row["name"] == "yearly"]

    for folder in ("one", "two"):
        Path(folder).mkdir()
        Path(folder, "yearly.toml").write_text('data = "later/*.csv"\nmethods = "lcv"')
    created = mllkde("schedule", "one/yearly.toml", *LATER)
    assert "Nothing is at" in created.err
    (row,) = listed()
    assert row["when"] == f"{LATER[1]} UTC"
    assert (row["data"], row["store"]) == (
        str(stack.folder / "one/later/*.csv"),
        stack.printed["Store"],
    )

    mllkde("schedule", "create", "one/yearly.toml", *LATER, "--timezone", "Asia/Tokyo")
    coming = wait_until(lambda: listed()[0]["next"], "the next run's time", pause=0.5)
    assert datetime.fromisoformat(coming).astimezone(ZoneInfo("Asia/Tokyo")).hour == HOUR
    assert "another file" in mllkde("schedule", "two/yearly.toml", *LATER).err
    assert mllkde("schedule", "remove", "yearly").status == 0
    assert listed() == []


@pytest.mark.parametrize(
    ("spec", "arguments", "complaint"),
    [
        ("", ["bad.toml"], "Say when to run"),
        ("", ["bad.toml", "--cron", "nightly"], "Bad --cron"),
        ("", ["bad.toml", "--cron", "0 2 30 2 *"], "Bad --cron"),
        ("", ["bad.toml", "--every", "often"], "Bad --every"),
        ("", ["bad.toml", *LATER, "--timezone", "CEST"], "Bad --timezone"),
        ("", ["bad.toml", *LATER, "--name", "a/b"], "Bad --name"),
        ("", ["bad.toml", *LATER, "--name", "on-demand"], "is taken"),
        ("", ["bad.toml", *LATER, "--store", "elsewhere"], "No Prefect server"),
        ("", ["missing.toml", *LATER], "Cannot read"),
        ('methods = "lvc"', ["bad.toml", *LATER], "lvc"),
        ('cluster = "missing.toml"', ["bad.toml", *LATER], "missing.toml"),
        ('scheduler = "tls://me:hunter2@127.0.0.1:1"', ["bad.toml", *LATER], "a password"),
        ("", ["remove", "bad"], "no schedule 'bad'"),
    ],
)
def test_a_bad_schedule_is_one_line(stack, mllkde, spec, arguments, complaint):
    Path("bad.toml").write_text(f'data = "example:iris"\n{spec}')
    refused = mllkde("schedule", *arguments)
    assert refused.status == 2 and len(refused.err.splitlines()) == 1
    assert complaint in refused.err and "hunter2" not in refused.err
    assert not stack.api("deployments/filter", deployments={"name": {"any_": ["bad"]}})


def test_ctrl_c_stops_everything(stack, mllkde):
    everything = processes(stack)
    with stack.dask() as dask, stack.command("sweep", "large.npy", *SLOW) as command:
        wait_until(lambda: is_computing(stack, dask), "the cluster to compute", pause=0.2)
        dask.close()
        os.killpg(stack.process.pid, signal.SIGINT)
        assert command.wait() == 130
    assert stack.process.wait() == 0
    wait_until(lambda: have_ended(everything), "every process to end")
    assert "Traceback" not in stack.process.stderr.read()
    assert "ModuleNotFoundError" not in Path(stack.printed["Logs"], "worker.log").read_text()
    assert mllkde("sweep", "example:iris", "--methods", "gaussian").status == 0
    assert stack.store.runs()["flow_run"].isna().iloc[-1]


def test_a_server_ends_with_the_process_that_started_it(tmp_path):
    """`up` holds this pipe, which also closes when it is killed."""
    (tmp_path / "prefect.py").write_text(
        "import subprocess\nprint(subprocess.Popen(['sleep', '600']).pid, flush=True)\n"
        "import os, time\nos.wait()\ntime.sleep(600)"
    )
    tether = [sys.executable, "-m", "flows.stack.tether"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(tether, cwd=tmp_path, **pipes) as server:
        child = psutil.Process(int(server.stdout.readline()))
        server.stdin.close()
        assert server.wait(60) == -signal.SIGTERM
    assert have_ended([child])
