"""What each column is taken for, and which rows count."""

import numpy as np
import pandas as pd
import pytest

from kde_tasks.errors import InputError
from storage import open_store
from tests.files.tables import CLEAN, CSV, assert_clean, frame_of, notices, text, with_cell


def csv(frame):
    return frame.to_csv(index=False)


def test_a_name_matches_loosely_if_only_one_does(read):
    content = CSV.replace("label", "bean_species")
    assert_clean(read(content=content, label=("Bean Species",)))
    with pytest.raises(InputError, match="no column 'kind'; it has 'length', 'mass', 'count', 'b"):
        read(content=content, label=("kind",))
    with pytest.raises(InputError, match="any of 'mass', 'Mass'"):
        read(content=CSV.replace("count", "Mass"), drop=("MASS",))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_labels_are_kept_as_typed(read, suffix):
    labels = ["01", "1", "1.0", "NA", "None", "nan", "é", "a/b", "#1", "../x", "[b]", "a", "A"]
    frame = pd.DataFrame({"label": labels, "x": np.arange(13) ** 1.5})
    getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(f"t.{suffix}", index=False)
    dataset = read(f"t.{suffix}")
    assert list(frame_of(dataset)["label"]) == labels
    assert "alike" in notices(dataset)


def test_labels_of_several_columns_stay_apart(read):
    dataset = read(content=text("p,q,x", "a/b,c,1", "a,b/c,2", "a,,3"), label=("p", "q"))
    assert dataset.counts == (1, 1) and dataset.left_out["missing"] == 1


def test_labels_may_all_start_like_comments(read):
    assert read(content=text("label,x", *["#ff0,1.5", "#00f,2"] * 9)).counts == (9, 9)


@pytest.mark.parametrize("name", ["label", "Class", "target"])
def test_a_column_with_a_label_s_name_is_never_a_feature(read, name):
    dataset = read(content=text(f"x,{name}", "1.5,10", "2.5,2", "4,2"))
    assert (dataset.columns, dataset.labels) == (("x",), ("2", "10"))
    assert f"{name!r} for the label" in notices(dataset)


def test_two_such_columns_are_ambiguous(read):
    with pytest.raises(InputError, match="'label', 'target' could be the label"):
        read(content=csv(CLEAN.assign(target=1)))


def test_a_text_column_in_runs_must_be_explained(read):
    content = csv(CLEAN.assign(recording=np.repeat(list("abcdef"), 5)))
    with pytest.raises(InputError, match=r"'recording'.*--group.*--label.*--drop"):
        read(content=content)
    assert_clean(read(content=content, drop=("recording",)))
    grouped = read(content=content, group="recording")
    keys = pd.Series(grouped.group_keys[:], grouped.source_rows[:]).sort_index()
    assert list(pd.factorize(keys)[0]) == list(np.repeat(range(6), 5))


def test_other_spare_columns_are_named(read):
    spare = {"who": list("ab") * 15, "day": "31.01.2024", "blank": "", "alias": CLEAN["label"]}
    dataset = read(content=CLEAN.assign(**spare).to_csv())
    assert_clean(dataset)
    assert all(repr(name) in notices(dataset) for name in [*spare, "column1"])


def test_columns_of_one_name_are_both_kept(read):
    dataset = read(content=CSV.replace("count", "mass"))
    assert_clean(dataset, names=["length", "mass", "mass_2"])
    assert "'mass', 'mass_2'" in notices(dataset)


def test_rows_without_a_label_are_counted_in_the_run_s_record(mllkde, read):
    assert_clean(read(content=with_cell(0, "label", " ")), CLEAN[1:])
    done = mllkde("sweep", "t.csv", "--methods", "gaussian")
    assert done.status == 0 and "1 of 30 rows with a missing value ('label' 1)" in done.err
    (plan,) = (open_store().location / "runs").names()
    plan = (open_store().location / f"runs/{plan}/plan.json").read_json()
    assert plan["left_out"]["missing"] == 1


def test_repeats_are_judged_before_columns_are_dropped(read):
    content = text(",x,y,label", "0,1,5,a", "1,1.0,5,a", "2,1,6,a", "3,1,5,b")
    dataset = read(content=content, unique=True, drop=("y",))
    assert list(frame_of(dataset).index) == [0, 2, 3] and dataset.left_out["duplicate"] == 1


def test_where_sees_numbers_texts_and_dates(read):
    frame = CLEAN.assign(day=pd.date_range("2024-01-01", periods=30))
    where = "Mass > 20000 and label <> 'José' and day >= '2024-01-09'"
    expected = frame.query("mass > 20000 and label != 'José' and day >= '2024-01-09'")
    assert_clean(read(content=csv(frame), where=where), expected)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("mass >", "--where: Parser Error"),
        ("weight > 1", "no column 'weight'"),
        ("mass", "true or false"),
        ("mass > (select 1)", "no query"),
        ("mass < 0", "no rows are left after 30 of 30 rows that fail --where"),
    ],
)
def test_a_bad_condition_is_refused(read, where, message):
    with pytest.raises(InputError, match=message):
        read(content=CSV, where=where)


def test_too_many_classes_are_refused(read):
    with pytest.raises(InputError, match="more than 10,000 classes"):
        read(content=text("x,label", *(f"0.5,c{row}" for row in range(10_001))))
