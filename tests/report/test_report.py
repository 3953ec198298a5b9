"""The report, as a browser shows it."""

import base64
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from storage import open_store
from storage.location import Location
from storage.runs.catalogue import END, find_run
from tests.flows.samples import blobs, saved
from tests.needs import program

LABELS = [
    "<script>window.hacked = 1</script>",
    '"><img src=x onerror="window.hacked = 1">',
    "</style></title></svg>{{ 7 * 7 }}",
    r"$\frac{a$ _猫_",
    "a label that goes on " + "and on" * 40,
    "<img src=too-few.png>",
]


def pictures(html):
    """The texts in each of the page's images."""
    found = re.findall(r'<figure id="(.*?)">\s*<img [^>]*base64,(.*?)"', html)
    return {
        name: set(ElementTree.fromstring(base64.b64decode(it)).itertext()) for name, it in found
    }


def test_hostile_labels_stay_text_and_nothing_is_fetched(mllkde, tmp_path):
    frame = blobs([60, 60, 60, 60, 60, 1]).assign(**{"<u>constant</u>": 1})
    frame["label"] = frame["label"].map(dict(zip("abcdef", LABELS, strict=True)))
    data = saved(frame, tmp_path / "<i>name&.csv")
    design = "--methods", "lcv,gaussian", "--dims", "2,all", "--samples", "30,60", "--divergences"
    records = mllkde("sweep", data, *design, "--format", "json").json()
    assert mllkde("report").status == 0

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(
            offline=True,
            bypass_csp=True,  # Escaping alone must be enough.
            viewport={"width": 1100, "height": 800},
        )
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not complaints and page.evaluate("window.hacked") is None
        assert page.locator("script, u, i, svg").count() == 0
        assert page.title() == page.inner_text("h1") == "Entropies of <i>name&"
        assert page.evaluate("[...document.images].map(it => it.naturalWidth > 0)") == [True] * 5
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100

        assert set(page.locator("#entropies td:first-child").all_inner_texts()) == set(LABELS)
        assert f"{records[0]['entropy']:.3f} ± " in page.inner_text("#entropies")
        assert "the class has only 1 rows" in page.inner_text("#unanswered")
        assert LABELS[-1] in page.inner_text("#unanswered")
        assert f"Class {LABELS[-1]} has no density" in page.inner_text("#densities")
        assert page.locator("#paired tbody tr").count() == 4
        matrix = page.locator("#divergences table").first
        assert {it.get_attribute("title") for it in matrix.locator("tbody th").all()} == set(LABELS)
        assert "lcv, gaussian" in page.inner_text("#settings")
    drawn = pictures((tmp_path / "report.html").read_text())
    assert all(LABELS[3] in texts for texts in drawn.values()) and len(drawn) == 5


def test_the_matrix_has_scored_classes_down_and_fitted_ones_across(mllkde, tmp_path):
    mllkde("sweep", "example:iris", "--methods", "gaussian", "--divergences")
    mllkde("report")
    shown = re.findall(r'<td title="([\d.]+) ±', (tmp_path / "report.html").read_text())
    stored = open_store().sql(
        "select * from divergences where class != other order by class, other"
    )
    assert list(map(float, shown)) == pytest.approx(list(stored["divergence"]), abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "figure", "text"),
    [
        (["example:battery"], "densities-apart", "years"),
        (["example:iris", "--drop", "sepal length (cm),sepal width (cm)"], "densities-together",
         "petal width (cm)"),
        (["example:iris", "--basis", "per-class", "--protocol", "loo", "--dims", "1"],
         "densities-apart", "component 2"),
        (["known:bimodal", "--samples", "50,100"], "entropy-against-samples", "true entropy"),
        (["known:bimodal", "--samples", "50,100"], "mise-against-samples", "lcv"),
        (["example:iris", "--dims", "9"], "densities-apart", "setosa"),
    ],
)  # fmt: skip
def test_other_kinds_of_run(mllkde, tmp_path, arguments, figure, text):
    assert mllkde("sweep", *arguments, "--methods", "lcv").status == 0
    assert mllkde("report").status == 0
    assert text in pictures((tmp_path / "report.html").read_text())[figure]


def test_an_interrupted_run_whose_dataset_is_gone(mllkde, tmp_path, s3):
    (first, *_) = mllkde(
        "sweep", "example:iris", "--methods", "gaussian", "--format", "json"
    ).json()
    mllkde("sweep", "example:wine", "--methods", "gaussian")
    (find_run(open_store(), first["run"]).folder / END).delete()
    assert mllkde("delete", "dataset", "example:iris", "--force").status == 0
    assert mllkde("report", "--run", first["run"], "--out", f"{s3}/page.html").status == 0
    html = bytes(Location.of(f"{s3}/page.html").read()).decode()
    assert "state is “interrupted”" in html and "dataset has been deleted" in html
    assert "setosa" in pictures(html)["entropy-by-class"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no runs yet"),
        (["--out", "data.csv"], "end the name in .html"),
        (["--out", "missing/report.html"], "no folder"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(mllkde, tmp_path, arguments, message):
    done = mllkde("report", *arguments)
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1
    assert not list(tmp_path.iterdir())
