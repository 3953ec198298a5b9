import csv
import io
import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.jobs.sweep import compute
from flows.jobs.sweep.draws import draw_rows
from kde_tasks import entropy
from kde_tasks.blocks import Engine
from kde_tasks.methods import METHODS
from storage import open_store
from tests.flows.samples import assert_same_numbers, blobs, by_cell, saved
from tests.needs import shared_file
from tests.services import free_port

COLUMNS = (
    "run dataset class method protocol space dims samples repeat entropy stderr seconds reused "
    "status message"
)
BARNARD = {
    "BRICKFACE": (5.7392, 4.7743, 4.8511, 8.2155),
    "SKY": (8.3679, 7.5953, 7.3949, 8.8257),
    "FOLIAGE": (6.0426, 4.0075, 4.1183, 8.6148),
    "CEMENT": (7.1626, 5.4190, 5.8222, 8.7665),
    "WINDOW": (6.6018, 4.3974, 4.1763, 8.7621),
    "PATH": (6.8485, 6.1951, 6.5128, 8.6636),
    "GRASS": (8.4700, 7.7218, 7.7265, 8.7661),
}


@pytest.fixture
def sweep(mllkde):
    """Sweep data.csv, with `gaussian` unless the options name other methods."""
    saved(blobs([120, 80, 100]), "data.csv")
    start = ("sweep", "data.csv", "--methods", "gaussian", "--format", "json")
    return lambda *options: mllkde(*start, *options).json()


def reused(records):
    return [record["reused"] for record in records]


def test_barnards_table(mllkde):
    methods = ["lcv", "localp", "local", "gaussian"]
    done = mllkde(
        *("sweep", shared_file("segment.csv"), "--label", "label", "--unique", "--dims", 5),
        *("--drop", "rawred_mean,rawblue_mean,rawgreen_mean", "--basis", "per-class"),
        *("--protocol", "loo", "--methods", ",".join(methods), "--format", "csv"),
    )
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert list(rows[0]) == COLUMNS.split() and len(rows) == 28
    for row in rows:
        published = BARNARD[row["class"]][methods.index(row["method"])]
        assert float(row["entropy"]) == pytest.approx(published, abs=1e-3)
    assert len({row["space"] for row in rows}) == 7


def test_the_default_is_one_held_out_entropy_in_the_datas_own_units(mllkde):
    x = np.random.default_rng(0).normal(size=(1500, 2)) * [1e-3, 50]
    (cell,) = mllkde(
        "sweep", saved(pd.DataFrame(x).add_prefix("x"), "x.csv"), "--format", "json"
    ).json()
    described = [cell[name] for name in ("method", "protocol", "space", "dims", "samples")]
    assert described == ["smooth-mll", "held-out", "original", 2, 1500]
    assert cell["entropy"] == pytest.approx(math.log(2 * math.pi * math.e * 0.05), abs=0.1)
    assert cell["entropy"] == pytest.approx(entropy(x).value, abs=0.01)


def test_every_combination_is_one_cell(sweep):
    records = sweep(
        "--methods",
        "lcv,gaussian,lcv",
        "--dims",
        "2,all",
        "--samples",
        "80,all",
        "--repeats",
        2,
        "--classes",
        "b,a",
    )
    cells = [(r["class"], r["samples"], r["dims"], r["repeat"], r["method"]) for r in records]
    sizes = [("a", 80), ("a", 120), ("b", 80)]
    rest = itertools.product([2, 3], [0, 1], ["lcv", "gaussian"])
    assert sorted(cells) == sorted((*size, *more) for more in rest for size in sizes)
    assert len({record["entropy"] for record in records}) == len(records)


def test_the_basis_is_of_all_rows_whatever_is_asked(sweep):
    whole = by_cell(sweep("--dims", 2, "--samples", "50,all"))
    (cell,) = sweep("--dims", 2, "--classes", "c", "--samples", 50, "--store", "other")
    assert by_cell([cell]).items() <= whole.items()


@given(count=st.integers(1, 300), sizes=st.lists(st.integers(1, 299), min_size=2, max_size=2))
def test_draws_are_nested(count, sizes):
    small, large = (draw_rows(count + max(sizes), size, count) for size in sorted(sizes))
    assert [len(set(small)), len(set(large))] == sorted(sizes) and set(small) <= set(large)


def test_draws_are_nested_and_even_in_millions_of_rows():
    small, large = (draw_rows(2_500_000, size, 0) for size in (2000, 1_200_000))
    assert np.isin(small, large).all()
    assert np.histogram(small, 5, (0, 2_500_000))[0].min() > 330


def test_only_missing_cells_are_computed(sweep, monkeypatch):
    first = sweep()
    assert reused(sweep("--methods", "gaussian,lcv")) == [True, False] * 3
    monkeypatch.setattr(compute, "class_entropy", None)
    again = sweep()
    assert all(reused(again)) and by_cell(again) == by_cell(first)


@pytest.mark.parametrize(
    "change",
    [
        ("--seed", 1),
        ("--protocol", "loo"),
        ("--basis", "per-class"),
        ("--drop", "x2"),
        ("--where", "x0 > -1"),
        ("--options", "mll.shape=spherical"),
    ],
)
def test_another_setting_gets_no_stale_answer(sweep, change):
    sweep("--methods", "mll")
    assert not any(reused(sweep("--methods", "mll", *change)))


def test_another_file_or_algorithm_gets_no_stale_answer(sweep, monkeypatch):
    sweep()
    saved(blobs([120, 80, 100], seed=1), "data.csv")
    assert not any(reused(sweep()))
    monkeypatch.setitem(METHODS, "gaussian", replace(METHODS["gaussian"], version=99))
    assert not any(reused(sweep()))


@pytest.mark.parametrize("basis", ["shared", "per-class"])
def test_a_pinned_basis_keeps_unchanged_classes(sweep, mllkde, basis):
    first = sweep("--dims", "2,all", "--basis", basis)
    saved(pd.concat([blobs([120, 80, 100]), blobs([0, 40, 0, 60], seed=1)]), "data.csv")
    later = sweep("--dims", "2,all", "--basis-from", first[0]["run"])
    assert {record["class"] for record in later if record["reused"]} == {"a", "c"}
    assert {record["space"] for record in first} <= {record["space"] for record in later}
    refused = mllkde("sweep", "data.csv", "--basis-from", "last", "--drop", "x2")
    assert refused.status == 2 and "'x2'" in refused.err


def test_a_schedule_pins_its_first_basis(tmp_path):
    from flows.job import open_job
    from flows.jobs.sweep import sweep as job_function
    from flows.settings.sweep import SweepSettings
    from flows.watch import Watcher

    data = tmp_path / "data.csv"
    settings = SweepSettings(data=data, methods="gaussian", dims=2, store=tmp_path / "store")
    spaces = []
    for schedule, added in [("night", 0), ("night", 10), ("day", 10), ("night", 20)]:
        saved(pd.concat([blobs([50, 50]), blobs([0, added], seed=1)]), data)
        with open_job(settings, Watcher(), schedule=schedule) as job:
            spaces.append(job_function(settings, job).results["space"][0].as_py())
    assert spaces[0] == spaces[1] == spaces[3] != spaces[2]


def test_cells_with_no_answer_give_the_reason_and_stop_nothing(sweep):
    saved(blobs([120, 2, 40]), "data.csv")
    records = sweep("--dims", "2,7", "--samples", "100,all")
    ok = [(r["class"], r["dims"], r["samples"]) for r in records if r["status"] == "ok"]
    assert ok == [("a", 2, 100), ("a", 2, 120), ("c", 2, 40)]
    rest = [record for record in records if record["status"] != "ok"]
    assert all(r["status"] == "na" and r["entropy"] is None and r["message"] for r in rest)


def test_a_crash_spoils_only_its_cell_and_is_tried_again(sweep, mllkde, monkeypatch):
    real = compute.class_entropy
    with monkeypatch.context() as patch:
        patch.setattr(
            compute, "class_entropy", lambda x, *a, **k: real(x, *a, **k) if len(x) > 80 else 1 / 0
        )
        crashed = mllkde("sweep", "data.csv", "--methods", "gaussian")
    assert crashed.status == 1 and "ZeroDivisionError" in crashed.out
    assert crashed.err.endswith("mllkde: 1 of 3 cells crashed.\n")
    assert reused(sweep()) == [True, False, True]
    assert list(open_store().runs()["state"]) == ["failed", "completed"]


def test_classes_with_the_same_rows_each_get_their_cell(sweep):
    twin = blobs([60])
    saved(pd.concat([twin, twin.assign(label="b")]), "data.csv")
    a, b = sweep()
    assert (a["class"], b["class"]) == ("a", "b") and a["entropy"] == b["entropy"]


def test_the_table_marks_the_best_and_keeps_labels_as_text(mllkde):
    labels = {"a": "[red]x[/]", "b": "bell\x1b[2J"}
    saved(blobs([150, 150]).replace({"label": labels}), "data.csv")
    lines = mllkde("sweep", "data.csv", "--methods", "gaussian,lcv").out.splitlines()
    assert lines[0].split() == ["class", "dims", "samples", "gaussian", "lcv"]
    assert {line.split()[0] for line in lines[2:4]} == {"[red]x[/]", r"bell\x1b[2J"}
    for line in lines[2:4]:
        words = line.split()
        entropies = [float(words[at - 1]) for at, word in enumerate(words) if word == "±"]
        assert float(words[words.index("*") - 3]) == min(entropies)


def test_a_log_gets_progress_only_now_and_then(sweep, mllkde, monkeypatch):
    command = ("sweep", "data.csv", "--methods", "gaussian", "--block-rows", 128)
    assert " of 3 cells" not in mllkde(*command).err
    monkeypatch.setattr("flows.watch.LOG_SECONDS", 0)
    assert "2 of 3 cells. Class a: gaussian, 120 × 3" in mllkde(*command, "--seed", 1).err


def test_a_spec_has_the_same_settings_and_options_override_it(sweep, mllkde):
    Path("specs").mkdir()
    Path("specs/sweep.toml").write_text(
        'data = "../data.csv"\nmethods = ["mll"]\ndims = [2, "all"]\nseed = 1\nblock-rows = 1024\n'
        '[mll]\nshape = "full"\niterations = 2\n'
    )
    from_spec = mllkde(
        "sweep", "--spec", "specs/sweep.toml", "--seed", 2, "--format", "json"
    ).json()
    options = ("--options", "mll.shape=full,mll.iterations=2")
    typed = sweep("--methods", "mll", "--dims", "2,all", "--seed", 2, *options)
    assert all(reused(typed)) and by_cell(typed) == by_cell(from_spec)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.csv"], "absent.csv"),
        ([], "data"),
        (["data.csv", "--label", "kind"], "x0"),
        (["data.csv", "--methods", "best"], "smooth-mll"),
        (["data.csv", "--classes", "z"], "'a', 'b'"),
        (["data.csv", "--dims", "0"], "--dims"),
        (["data.csv", "--options", "mll.form=1"], "shape"),
        (["data.csv", "--repeats", 600_000], "1,000,000"),
        (["data.csv", "--basis-from", "last"], "no runs"),
        (["data.csv", "--divergences", "--protocol", "loo"], "held-out"),
        (["data.csv", "--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "not several"),
        (["data.csv", "--no-such"], "--no-such"),
        (["--spec", "absent.toml"], "absent.toml"),
        (["--spec", "data.csv"], "TOML"),
        (["--spec", "typo.toml"], "did you mean methods"),
    ],
)
def test_bad_input_is_one_line_and_makes_no_store(mllkde, arguments, named):
    saved(blobs([20, 20]), "data.csv")
    Path("typo.toml").write_text('data = "data.csv"\nmethod = "lcv"')
    refused = mllkde("sweep", *arguments)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1), refused.err
    assert named in refused.err and not Path("mllkde-store").exists()


def test_an_unreachable_scheduler_is_one_line(mllkde, monkeypatch):
    monkeypatch.setattr("flows.cluster.CONNECT_SECONDS", 0.2)
    monkeypatch.setenv("MLLKDE_SCHEDULER", f"tcp://127.0.0.1:{free_port()}")
    refused = mllkde("sweep", "example:iris")
    assert refused.status == 2 and refused.err.count("\n") == 1 and "scheduler" in refused.err
    assert not Path("mllkde-store").exists()


def test_blocks_give_the_numbers_of_memory_and_are_cleared(sweep):
    saved(blobs([400, 300]), "data.csv")
    options = ("--methods", "lcv,mll", "--dims", 2)
    assert_same_numbers(sweep(*options, "--block-rows", 128), sweep(*options, "--store", "other"))
    assert (open_store().location / "work").files() == []


def test_many_large_cells_run_side_by_side_and_resume_from_their_blocks(sweep, mllkde, monkeypatch):
    options = ("--methods", "lcv", "--protocol", "loo", "--samples", "60,70,all")
    expected = sweep(*options, "--store", "other")
    monkeypatch.setattr("flows.job.WHOLE_SECONDS", 0)
    monkeypatch.setattr("flows.cluster.Cluster.slots", lambda *_: (2, 2**30))
    monkeypatch.setattr("flows.job.Job.new_engine", lambda *_: Engine())
    work = open_store().location / "work"
    with monkeypatch.context() as patch:
        patch.setattr("kde_tasks.cross_fitting.Scores", None)
        assert mllkde("sweep", "data.csv", *options).status == 1
    assert len(work.names()) == len(expected)
    monkeypatch.setattr("kde_tasks.blocks.engine._fill", None)
    assert_same_numbers(sweep(*options), expected)
    assert work.files() == []


def test_a_sample_of_a_large_class_keeps_its_groups(sweep, monkeypatch):
    saved(blobs([400]).assign(take=np.arange(400) // 8 * 7 % 50), "data.csv")
    options = ("--group", "take", "--samples", "100,all")
    expected = sweep(*options, "--store", "other")
    monkeypatch.setattr(compute, "PIECE_BYTES", 0)
    assert by_cell(sweep(*options)) == by_cell(expected)
    assert by_cell(sweep("--drop", "take", *options[2:])) != by_cell(expected)


def test_a_space_has_one_name_on_any_blocks(sweep):
    saved(blobs([700], columns=30), "data.csv")
    spaces = {
        sweep("--dims", 25, "--block-rows", rows, "--store", rows)[0]["space"]
        for rows in (128, 512)
    }
    assert len(spaces) == 1


def test_divergences_match_the_closed_form_and_are_reused(sweep, mllkde, monkeypatch):
    x = (
        np.random.default_rng(0).normal(size=(4002, 2))
        + np.repeat([0, 1, 0], [2000, 2000, 2])[:, None]
    )
    labels = np.repeat(["a", "b", "tiny"], [2000, 2000, 2])
    saved(pd.DataFrame(x).add_prefix("x").assign(label=labels), "data.csv")
    cells = sweep("--divergences")
    monkeypatch.setattr("kde_tasks.comparing.compare_classes", None)
    assert "KL(row" in mllkde("sweep", "data.csv", "--methods", "gaussian", "--divergences").out
    store = open_store()
    pairs = store.sql("from divergences", run="last").set_index(["class", "other"])
    assert pairs.loc[("a", "b"), "divergence"] == pytest.approx(1, abs=0.12)
    assert pairs.loc[("a", "a"), "cross_entropy"] == pytest.approx(cells[0]["entropy"], abs=1e-3)
    assert len(pairs) == 9 and pairs.loc[("a", "tiny"), "status"] == "na"
    information = store.sql("from information")
    assert list(information["reused"]) == [False, True]
    # Two unit normals √2 apart, by numerical integration.
    assert list(information["mutual_information"]) == pytest.approx([0.2013] * 2, abs=0.025)
