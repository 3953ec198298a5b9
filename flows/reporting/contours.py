"""Draw the classes' densities over one or two axes."""

from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from flows.reporting.drawing import Plot, add_legend, looks, panels, short
from kde_tasks.blocks import Array

MASSES = (0.95, 0.8, 0.5)

_SHADES = ("#deebf7", "#a6cee6", "#5ba3d0")
_DASHES = ("-", "--", ":")


@dataclass(frozen=True)
class Picture:
    label: str
    names: list[str]
    axes: list[Array]
    density: Array
    levels: Array
    """The densities above which lie the shares `MASSES` of the mass."""
    dots: Array


def density_plots(pictures: list[Picture], shared: bool, source: str) -> list[Plot]:
    """`shared` says whether all the pictures have the same axes."""
    flat = all(len(picture.axes) == 1 for picture in pictures)
    plots = []
    if shared and len(pictures) > 1:
        caption = source if flat else "Each outline holds half of a class's mass."
        draw = partial(_together, pictures)
        plots.append(Plot("densities-together", "The classes together", caption, draw))
    caption = source if flat else f"{source} The shades hold 50%, 80% and 95% of the mass."
    caption += " The marks are some of the rows."
    if len(pictures) > 1:
        caption += f" Each panel has its own {'scale' if shared else 'basis'}."
    return [*plots, Plot("densities-apart", "Each class", caption, partial(_apart, pictures))]


def _together(pictures: list[Picture], figure: Figure) -> None:
    (axes,) = panels(figure, 1, height=3.8)
    figure.set_figwidth(9)
    style = {
        label: {"color": look["color"], "linestyle": _DASHES[place // 10 % len(_DASHES)]}
        for place, (label, look) in enumerate(looks(it.label for it in pictures).items())
    }
    for picture in pictures:
        look = style[picture.label]
        if len(picture.axes) == 1:
            axes.plot(*picture.axes, picture.density, **look)
            continue
        outline = {"colors": [look["color"]], "linestyles": look["linestyle"]}
        axes.contour(*picture.axes, picture.density.T, picture.levels[-1:], **outline)
    corners = [
        path.get_extents().get_points()
        for outlines in axes.collections
        for path in outlines.get_paths()
        if len(path)
    ]
    if corners:
        # Each grid reaches far past its outline.
        axes.ignore_existing_data_limits = True
        axes.use_sticky_edges = False
        axes.update_datalim([corner for pair in corners for corner in pair])
        axes.autoscale()
    _name_axes(pictures, figure)
    add_legend(figure, style, "class")


def _apart(pictures: list[Picture], figure: Figure) -> None:
    across = 5 if len(pictures) > 8 else 4
    height = 3.6 if len(pictures) < 3 else 2.3 if across == 4 else 1.9
    for axes, picture in zip(panels(figure, len(pictures), across, height), pictures, strict=True):
        axes.set(title=short(picture.label, 90 // across), xlim=picture.axes[0][[0, -1]])
        axes.locator_params(nbins=4)
        if len(picture.axes) == 1:
            axes.fill_between(picture.axes[0], picture.density, color=_SHADES[1])
            axes.plot(picture.dots, 0 * picture.dots, "|", color="black", alpha=0.4)
            continue
        levels = sorted({*picture.levels, 2 * max(picture.density.max(), picture.levels[-1])})
        axes.contourf(*picture.axes, picture.density.T, levels, colors=_SHADES)
        axes.plot(
            *picture.dots.T, "o", color="#08306b", markersize=height * 0.65, markeredgewidth=0
        )
        axes.set_ylim(*picture.axes[1][[0, -1]])
    _name_axes(pictures, figure)


def _name_axes(pictures: list[Picture], figure: Figure) -> None:
    across, up = [*max((picture.names for picture in pictures), key=len), "density"][:2]
    figure.supxlabel(short(across))
    figure.supylabel(short(up))
