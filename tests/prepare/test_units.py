import numpy as np

from kde_tasks.blocks import Engine
from kde_tasks.prepare import assign_folds
from kde_tasks.prepare.units import hash_rows, units_of


def find_units(x, groups=None):
    return units_of(hash_rows(x, Engine(block_rows=128)), groups)


def distinct(rows):
    return np.random.default_rng(0).normal(size=(rows, 2))


def test_distinct_rows_need_no_units():
    assert find_units(np.r_[distinct(500), distinct(500)[:, ::-1]]) is None


def test_repeats_share_a_unit_but_a_discrete_value_does_not():
    x = distinct(1000)
    x[[3, 400, 900]] = [[0.0, 1], [-0.0, 1], [0.0, 1]]
    x[500:520] = 7
    units = find_units(x)
    assert units[3] == units[400] == units[900]
    np.testing.assert_array_equal(np.unique(units), np.arange(998))


def test_two_copies_are_a_repeat_even_among_few_rows():
    np.testing.assert_array_equal(find_units(np.tile(distinct(3), (2, 1))), [0, 1, 2] * 2)


def test_groups_that_share_a_row_are_one_unit():
    x = distinct(8)
    x[7] = x[2]
    units = find_units(x, np.repeat([9, 4, 6, 1], 2))
    np.testing.assert_array_equal(units, np.repeat([0, 1, 2, 1], 2))


def test_chance_repeats_do_not_chain_all_groups_together():
    x, groups = distinct(1000), np.arange(1000) // 100
    x[::100] = 0
    np.testing.assert_array_equal(find_units(x, groups), groups)


def test_folds_are_seeded_even_and_keep_units_whole():
    units = np.repeat(np.arange(60), np.random.default_rng(0).integers(1, 30, 60))
    folds = assign_folds(len(units), units, seed=0)
    assert len(set(zip(units, folds, strict=True))) == 60
    assert np.ptp(np.bincount(folds)) < 0.05 * len(units) / 5
    np.testing.assert_array_equal(folds, assign_folds(len(units), units, seed=0))
    assert (folds != assign_folds(len(units), units, seed=1)).any()
    assert sorted(np.bincount(assign_folds(12, None, seed=0))) == [2, 2, 2, 3, 3]
    assert set(assign_folds(6, np.array([0, 0, 0, 0, 1, 2]), seed=0)) == {0, 1, 2}


def test_a_further_row_leaves_the_others_in_their_folds():
    for units in (None, np.arange(1001) // 2):
        before = assign_folds(1000, None if units is None else units[:-1], seed=0)
        assert (assign_folds(1001, units, seed=0)[:-1] != before).sum() <= 8
        assert np.ptp(np.bincount(before)) <= 2
    assert sorted(assign_folds(3, None, seed=0)) == [0, 1, 2]
