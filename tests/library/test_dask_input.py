import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from kde_tasks import KDE, InputError, KDEClassifier, entropy
from kde_tasks.blocks import DaskExecutor, Engine
from storage import open_store

X = np.random.default_rng(0).normal(size=(700, 3))
X[:, 2] = np.rint(4 * X[:, 2])
CHUNKED = da.from_array(X, chunks=(150, 2))


def test_dask_rows_give_the_numbers_of_numpy_rows():
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    expected = entropy(X, "lcv")
    assert entropy(CHUNKED, "lcv") == entropy(frame, "lcv") == expected
    small = entropy(CHUNKED, "lcv", engine=Engine(block_rows=128))
    assert small.value == pytest.approx(expected.value, abs=1e-4)


def test_scores_of_a_dask_array_are_lazy():
    computed = []
    watched = CHUNKED.map_blocks(lambda chunk: computed.append(1) or chunk, meta=X[:0])
    kde = KDE("lcv").fit(X)
    scores = kde.score_samples(watched)
    assert isinstance(scores, da.Array)
    assert scores.chunks == CHUNKED.chunks[:1]
    assert not computed
    np.testing.assert_allclose(scores.compute(), kde.score_samples(X), atol=2e-4)
    filtered = kde.score_samples(CHUNKED[da.arange(700, chunks=150) > 400]).compute()
    np.testing.assert_allclose(filtered, kde.score_samples(X[401:]), atol=2e-4)


def test_a_classifier_takes_dask_frames_and_predicts_lazily():
    table = pd.DataFrame(X, columns=list("abc")).assign(label=np.where(X[:, 0] > 0, "up", "down"))
    frame = dd.from_pandas(table, npartitions=3)
    classifier = KDEClassifier("scott").fit(frame[list("abc")], frame["label"])
    predicted = classifier.predict(frame[list("abc")])
    assert isinstance(predicted, da.Array)
    np.testing.assert_array_equal(predicted.compute(), classifier.predict(table[list("abc")]))


def test_a_bad_value_is_named_by_its_row():
    x = X.copy()
    x[600, 1] = np.nan
    with pytest.raises(InputError, match="NaN in row 600, column 1"):
        KDE(engine=Engine(block_rows=128)).fit(da.from_array(x, chunks=100))


def test_on_a_cluster(tmp_path):
    kde = KDE("lcv").fit(X)
    expected, value = kde.score_samples(X), entropy(X, "gaussian").value
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        np.testing.assert_allclose(kde.score_samples(CHUNKED).compute(), expected, atol=2e-4)
        np.testing.assert_array_equal(KDE("lcv").fit(CHUNKED).score_samples(X), expected)
        engine = Engine(DaskExecutor(client), open_store(tmp_path).workspace("work"), 512)
        assert entropy(CHUNKED, "gaussian", engine=engine).value == pytest.approx(value, abs=1e-4)
        stored = KDE("scott", engine=engine).fit(CHUNKED)
        assert not isinstance(stored.density_.sets[0].centres, np.ndarray)
        np.testing.assert_allclose(
            stored.marginal(0).cdf(X[:5, 0]), KDE("scott").fit(X).marginal(0).cdf(X[:5, 0])
        )
