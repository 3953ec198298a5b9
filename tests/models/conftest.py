import pytest

from kde_tasks.methods import METHODS, Method
from tests.flows.samples import blobs


@pytest.fixture(autouse=True)
def every_kind(monkeypatch):
    method = Method("every-kind", "tests.models.densities:fit_every_kind")
    monkeypatch.setitem(METHODS, method.name, method)


@pytest.fixture
def data(mllkde):
    """data.csv: two shuffled classes that lie apart, in columns of unlike units."""
    frame = blobs([140, 60])
    frame.loc[frame["label"] == "b", "x2"] += 3
    frame["x0"] = 1000 + 50 * frame["x0"]
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def fit(mllkde, data):
    """Fit the model `m`, and give the command's records."""

    def command(*options, method="lcv", source="data.csv", name="m"):
        arguments = "--name", name, "--method", method, "--format", "json"
        return mllkde("fit", source, *arguments, *options).json()

    return command
