import pickle
from dataclasses import replace

import numpy as np
import pytest
import zarr
from dask.tokenize import tokenize
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import DaskExecutor, Engine, Threads, take
from kde_tasks.blocks.checkpoints import all_checkpointed, checkpointed
from storage import open_store
from storage.arrays import ZarrRows, save_array
from storage.location import Location, PassingFault

X = np.random.default_rng(0).normal(size=(1000, 3))
calls = []


def double(block, x):
    calls.append(block.start)
    return 2 * x[block], x[block][:, 0] > 0


def engine_on(place, executor=None):
    return Engine(executor or Threads(1), open_store(place).workspace("key"), block_rows=128)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    count=st.integers(0, 40),
    rest=st.sampled_from([(), (1,), (3,), (2, 3)]),
    dtype=st.sampled_from(["float64", "float32", "int32", "bool"]),
    chunk_rows=st.integers(1, 50),
    data=st.data(),
)
def test_zarr_and_every_range_read_what_was_written(
    tmp_path_factory, count, rest, dtype, chunk_rows, data
):
    array = np.random.default_rng(count).integers(0, 3, (count, *rest)).astype(dtype)
    location = Location.of(tmp_path_factory.mktemp("array"))
    rows = ZarrRows(location, array.shape, array.dtype, chunk_rows)
    for number, start in enumerate(range(0, count, chunk_rows)):
        rows.write_chunk(number, array[start : start + chunk_rows])
    rows.write_metadata()
    np.testing.assert_array_equal(zarr.open_array(location.url)[:], array, strict=True)
    outer, inner = (slice(*data.draw(st.tuples(*[st.integers(-45, 45)] * 2))) for _ in range(2))
    read = ZarrRows.open(location).part(outer)[inner]
    np.testing.assert_array_equal(read, array[outer][inner], strict=True)
    if size := len(array[outer]):
        index = np.array(data.draw(st.lists(st.integers(-size, size - 1))), np.int32)
        taken = take(rows.part(outer), index)
        np.testing.assert_array_equal(taken, array[outer][index], strict=True)


def test_a_few_rows_are_gathered_from_s3_without_the_rest(s3, monkeypatch):
    monkeypatch.setattr("storage.arrays.CHUNK_BYTES", 24 * 256)
    monkeypatch.setattr("storage.arrays.REQUEST_BYTES", 24 * 10)
    rows = save_array(Location.of(s3), X)
    lengths, view = [], Location.view
    monkeypatch.setattr(Location, "view", lambda at, a, n: lengths.append(n) or view(at, a, n))
    index = np.array([[999, 3, 255], [256, 3, 5]])
    np.testing.assert_array_equal(take(rows, index), X[index])
    assert sorted(lengths) == [24, 24, 24, 72]
    np.testing.assert_array_equal(rows[100:900], X[100:900])
    with pytest.raises(IndexError):
        take(rows, np.array([1000]))


def test_an_address_is_small_and_has_a_lasting_token(tmp_path):
    rows = save_array(Location.of(tmp_path), X)
    assert len(pickle.dumps(rows)) < 500
    assert tokenize(rows) == tokenize(ZarrRows.open(rows.location))
    assert tokenize(rows.part(slice(0, 5))) != tokenize(rows.part(slice(5, 10)))


@pytest.mark.parametrize("damage", [b"", None])
def test_a_damaged_chunk_is_an_error_and_never_zeros(tmp_path, damage):
    rows = save_array(Location.of(tmp_path), X)
    chunk = rows.location / "c.0.0"
    chunk.delete() if damage is None else chunk.write(damage)
    with pytest.raises(OSError):
        rows[:]
    with pytest.raises(OSError):
        take(rows, np.array([5]))


def test_only_the_blocks_that_are_not_whole_are_redone(tmp_path):
    engine = engine_on(tmp_path)
    doubled, signs = engine.map(double, 1000, X)
    (doubled.location / "c.2.0").delete()
    (signs.location / "c.7").delete()
    (signs.location / "zarr.json").delete()
    calls.clear()
    doubled, signs = engine.map(double, 1000, X)
    assert calls == [0, 256, 896]
    np.testing.assert_array_equal(doubled[:], 2 * X)
    np.testing.assert_array_equal(signs[:], X[:, 0] > 0)


def test_blocks_that_another_driver_cleared_are_a_passing_fault(tmp_path):
    engine = engine_on(tmp_path)
    doubled, _ = engine.map(double, 1000, X)
    engine_on(tmp_path).workspace.clear()
    with pytest.raises(PassingFault):
        doubled[:5]
    with pytest.raises(PassingFault):
        take(doubled, np.array([5]))
    np.testing.assert_array_equal(engine.map(double, 1000, X)[0][:], 2 * X)


def test_a_checkpoint_keeps_its_result_and_drops_its_blocks(tmp_path):
    def total(engine, x):
        return engine.map(double, 1000, x)[0][:].sum(axis=0)

    engine = engine_on(tmp_path)
    np.testing.assert_allclose(checkpointed(total, 3, engine, X), 2 * X.sum(axis=0))
    assert len(engine.workspace.location.files()) == 2
    calls.clear()
    np.testing.assert_allclose(checkpointed(total, 3, engine, X), 2 * X.sum(axis=0))
    assert calls == []
    np.testing.assert_allclose(checkpointed(total, 3, engine, -X), -2 * X.sum(axis=0))


def test_whole_steps_work_in_memory_and_resume_from_blockwise_ones(tmp_path):
    def total(engine, x):
        calls.append(engine.workspace.durable)
        return x.sum(axis=0)

    engine, steps = engine_on(tmp_path), [(3, (X,)), (3, (-X,))]
    calls.clear()
    all_checkpointed(total, engine, steps[:1])
    for _ in range(2):
        found = all_checkpointed(total, replace(engine, whole_steps=True), steps)
        np.testing.assert_allclose(found, [X.sum(axis=0), -X.sum(axis=0)])
    assert calls == [True, False]


def test_a_driver_whose_blocks_vanish_takes_the_other_drivers_checkpoint(tmp_path):
    rivals = [engine_on(tmp_path)]

    def total(engine):
        doubled, _ = engine.map(double, 1000, X)
        if rivals:
            checkpointed(total, 3, rivals.pop())
        return doubled[:].sum(axis=0)

    np.testing.assert_allclose(checkpointed(total, 3, engine_on(tmp_path)), 2 * X.sum(axis=0))


def test_workers_share_blocks_through_s3(s3, dask_client):
    def reverse(block, x):
        return x[:][::-1][block]

    engine = engine_on(s3, DaskExecutor(dask_client))
    (reversed_rows,) = engine.map(reverse, 1000, engine.put(X))
    np.testing.assert_array_equal(reversed_rows[100:900], X[::-1][100:900])
    np.testing.assert_array_equal(take(reversed_rows, np.array([999, 0, 1])), X[[0, 999, 998]])
    engine.workspace.clear()
    assert engine.workspace.location.files() == []
