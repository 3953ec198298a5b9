"""The sweeps that the tests of faults disturb, and the check that they recover."""

from functools import cache

import pytest

from flows.cli import run
from storage import open_store
from tests.flows.faults import finished_blocks, recorded_writes
from tests.flows.samples import assert_same_numbers, blobs, by_cell, saved

SWEEPS = {
    "cells": ("--methods", "lcv,gaussian", "--samples", "60,100", "--repeats", 3),
    "blocks": ("--methods", "mll,lcv", "--protocol", "loo", "--block-rows", 128),
    "few": ("--methods", "gaussian"),
}


@pytest.fixture(scope="session")
def fault_data(tmp_path_factory):
    return saved(blobs([520, 200]), tmp_path_factory.mktemp("faults") / "data.csv")


@pytest.fixture(scope="session")
def commands(fault_data):
    return {name: ("sweep", fault_data, "--format", "json", *more) for name, more in SWEEPS.items()}


@pytest.fixture(scope="session")
def undisturbed(commands, tmp_path_factory):
    @cache
    def records(name):
        store = tmp_path_factory.mktemp("undisturbed")
        assert run([*map(str, commands[name]), "--store", str(store)]) == 0
        return open_store(store).results().to_dict("records")

    return records


@pytest.fixture
def recovers(mllkde, commands, undisturbed, monkeypatch):
    """Run the command again, and check it. Gives the cells and blocks that it took over."""

    def check(name, *options, place="mllkde-store"):
        store = open_store(place)
        earlier, blocks = store.results().to_dict("records"), finished_blocks(store)
        with recorded_writes(monkeypatch) as written:
            records = mllkde(*commands[name], *options, "--store", place).json()
        assert_same_numbers(records, undisturbed(name))
        assert_same_numbers(store.results("last").to_dict("records"), undisturbed(name))
        reused = {cell for cell, yes in by_cell(records, "reused").items() if yes}
        assert reused == set(by_cell(earlier))
        assert not blocks & written
        assert (store.location / "work").files() == []
        return len(earlier), len(blocks)

    return check
