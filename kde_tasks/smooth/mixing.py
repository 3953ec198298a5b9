"""Choose one trial of each set, and the sets' weights, for the likelihood of their mixture."""

from collections.abc import Sequence

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.smooth.search import Trials
from kde_tasks.smooth.settings import Settings

NEGLIGIBLE_GAIN = 0.003
"""A set that adds fewer nats a row than this isn't worth its memory and its time in scoring."""
LEAST_WEIGHT = 0.01
EM_STEPS = 60


def mix(searches: Sequence[Trials], shares: Array, droppable: bool) -> list[Settings]:
    """Complete settings for the sets that stay. At least one with a kernel for each row does."""
    logs = [np.array(trials.logs) for trials in searches]
    top = np.max([own.max(axis=0) for own in logs], axis=0)
    densities = [np.exp(np.maximum(own - top, -200)) for own in logs]
    given = np.array([trials.best.get("weight", 0.0) for trials in searches])
    chosen = {number: int(np.argmax(trials.scores)) for number, trials in enumerate(searches)}

    def weigh(choice: dict[int, int]) -> tuple[float, Array]:
        rows = np.array([densities[number][trial] for number, trial in choice.items()])
        return _weights(rows, given[list(choice)], shares)

    def retune() -> None:
        # Alone, each set must explain every row. In a mixture it can keep to those that it suits.
        weights = dict(zip(chosen, np.maximum(weigh(chosen)[1], LEAST_WEIGHT), strict=True))
        for number, weight in weights.items():
            rest = sum(weights[n] * densities[n][chosen[n]] for n in chosen if n != number)
            chosen[number] = int((np.log(rest + weight * densities[number]) @ shares).argmax())

    retune()
    # Tuning a set on few rows wins it a little by chance alone.
    negligible = max(NEGLIGIBLE_GAIN, 2 / len(shares))
    # The roughest go first, since a gain that is lost in the noise should go to the smoother set.
    for number in (
        sorted(chosen, key=lambda n: "neighbours" not in searches[n].best) if droppable else ()
    ):
        fewer = {n: trial for n, trial in chosen.items() if n != number}
        if given[number] or given[list(fewer)].all():
            continue
        if weigh(fewer)[0] > weigh(chosen)[0] - negligible:
            if any(_is_per_row(searches[n].best) for n in fewer):
                chosen = fewer
            else:
                given[number] = LEAST_WEIGHT
    return [
        searches[number].settings[trial] | {"weight": float(f"{weight:.4g}")}
        for (number, trial), weight in zip(chosen.items(), weigh(chosen)[1], strict=True)
    ]


def _is_per_row(own: Settings) -> bool:
    return "regions" not in own and "stride" not in own


def _weights(densities: Array, given: Array, shares: Array) -> tuple[float, Array]:
    """The mixture's mean log-density, and its weights by EM, but for those that are given."""
    free, left = given == 0, 1 - given.sum()
    weights = np.where(free, left / max(1, free.sum()), given)
    for _ in range(EM_STEPS if free.sum() > 1 else 0):
        claims = (weights * (densities @ (shares / (weights @ densities))))[free] + 1e-12
        weights[free] = claims * (left / claims.sum())
    if free.any():
        raised = np.maximum(weights[free], LEAST_WEIGHT * left)
        weights[free] = raised * (left / raised.sum())
    return float(np.log(weights @ densities) @ shares), weights
