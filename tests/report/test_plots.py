"""What the plots and comparisons make of a run's records."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from flows.reporting.paired import paired_differences
from flows.reporting.plots import entropy_plots


def cell(label="a", method="lcv", space="original", dims=3, samples=100, **rest):
    place = {"class": label, "method": method, "space": space, "dims": dims, "samples": samples}
    return place | {"repeat": 0, "entropy": 1.0, "stderr": 0.1, "status": "ok"} | rest


def drawn(plot):
    figure = Figure(layout="constrained")
    plot.draw(figure)
    return [bars for axes in figure.axes for bars in axes.containers]


def test_no_line_joins_two_spaces():
    spaces = [("pca2-x", 2), ("pca2-y", 2), ("pca3-x", 3), ("original", 3)]
    records = [
        cell(label, space=space, dims=dims, samples=size, entropy=10 * place + size / 1000)
        for label, (place, (space, dims)), size in itertools.product(
            "ab", enumerate(spaces), [50, 100]
        )
    ]
    plots = entropy_plots(records)
    assert len(plots) == 3 and "compare only within a class" in plots[0].caption
    lines = [bars.lines[0] for plot in plots for bars in drawn(plot)]
    joined = [line.get_ydata() for line in lines if line.get_linestyle() != "None"]
    assert len(joined) == 8 and all(len(y) == 2 and np.ptp(y) < 1 for y in joined)


def test_classes_are_compared_at_an_equal_size_with_their_errors():
    records = [
        cell("a", samples=50, entropy=5, stderr=0.5),
        cell("a", samples=50, entropy=7, stderr=1.5, repeat=1),
        cell("a", samples=900, entropy=1),
        cell("b", samples=50, entropy=3, stderr=0.25),
        cell("b", samples=900, entropy=None, stderr=None, status="na"),
    ]
    plot = entropy_plots(records)[0]
    (bars,) = drawn(plot)
    assert plot.caption.startswith("From 50 rows of each class")
    assert [list(bar[:, 0]) for bar in bars.lines[2][0].get_segments()] == [[5, 7], [2.75, 3.25]]
    assert "differ in size" in entropy_plots(records[2:])[0].caption


def test_a_wild_value_does_not_flatten_the_rest():
    tame = [cell(label, entropy=10 * place) for place, label in enumerate("abcd")]
    assert "higher than drawn" not in entropy_plots(tame)[0].caption
    (plot,) = entropy_plots([*tame, cell("e", entropy=1e9)])
    *others, wild = drawn(plot)[0].lines[0].get_xdata()
    assert others == [0, 10, 20, 30] and 30 < wild < 200 and "higher than drawn" in plot.caption


@pytest.mark.filterwarnings("error")
def test_labels_stay_text():
    labels = [r"$\frac{a$", "$x^2$", "_hidden", "<b>&amp;", "猫", "bell\a"]
    records = [cell(label, samples=size) for label in labels for size in (10, 20)]
    for plot in entropy_plots(records):
        assert plot.png().startswith(b"\x89PNG")
        assert {*labels[:-1], r"bell\x07"} <= set(ElementTree.fromstring(plot.svg()).itertext())


def test_no_answers_give_no_plots_and_many_classes_a_few():
    assert entropy_plots([cell(status="na", entropy=None)]) == []
    (plot,) = entropy_plots([cell(str(label)) for label in range(500)])
    assert "first 30 of 500 classes" in plot.caption


def test_differences_are_paired_so_the_classes_own_spread_cancels():
    records = [cell(label, entropy=level) for label, level in zip("abc", [0, 50, 90], strict=True)]
    records += [cell("a", "mll", entropy=1), cell("b", "mll", entropy=53)]
    records += [cell("c", "mll", entropy=89), cell("d", "mll", entropy=-1000)]
    table = paired_differences(records, ["all"])
    assert table.header == ["dims", "samples", "mll"]
    assert table.rows == [["all", "all", f"+1.000 ± {2 / 3**0.5:.3f} (1/3)"]]
    assert paired_differences(records[:3], ["all"]) is None
