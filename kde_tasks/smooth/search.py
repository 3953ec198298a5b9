"""Try settings of one set of kernels on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.model import KernelSet, log_sums
from kde_tasks.smooth.settings import Settings

Family = Callable[[float, float], KernelSet]
"""The kernels for a shift and a shrinkage."""

SHIFTS = (0.3, 0.6, 1.0)
SHRINKAGES = (-0.85, -0.5, 0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
TAILS = (math.inf, 30.0, 10.0, 4.0)
SCALE_SPAN = 1.05
"""Scales are tried this far to either side of the best so far, in logs."""
MOST_RECENTRINGS = 6
QUICK_ROWS = 320


@dataclass
class Trials:
    """Settings that were tried, and the log-density of every held-out row under each."""

    settings: list[Settings] = field(default_factory=list)
    logs: list[Array] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def best(self) -> Any:
        return self.settings[int(np.argmax(self.scores))]


@dataclass(frozen=True)
class Judge:
    held_out: Sequence[Rows]
    """Each fold's rows."""
    shares: Array
    """Their weights, fold after fold, which sum to 1."""
    engine: Engine
    floor: Array | float = -math.inf
    """The log-density that each row has from elsewhere, so that a wild one can't sway a choice."""
    quick: Judge | None = None
    """A judge of fewer rows, where there are so many kernels that scoring is most of the work."""

    def with_floor(self, logs: Array) -> Judge:
        floor = np.logaddexp(self.floor, logs)
        if len(self.held_out) > 1 or len(logs) < 3 * QUICK_ROWS:
            return replace(self, floor=floor)
        few = np.arange(0, len(logs), len(logs) // QUICK_ROWS)
        rows, shares = self.engine.select(self.held_out[0], few), self.shares[few]
        quick = Judge([rows], shares / shares.sum(), self.engine, floor[few])
        return replace(self, floor=floor, quick=quick)

    def search(self, families: Sequence[Family], fixed: Settings, start: Settings) -> Trials:
        """Climb from `start`, one setting at a time. `families` has each fold's kernels."""
        climbs = {"shrinkage": SHRINKAGES} | ({"shift": SHIFTS} if "neighbours" in fixed else {})
        climbs = {name: ladder for name, ladder in climbs.items() if name not in fixed}
        # Settings differ little from row to row, so a few rows can tell them apart.
        climber = self.quick if self.quick and climbs and "neighbours" in fixed else self
        trials = Trials()
        climber._try(families, fixed, trials, start | fixed)
        for name, ladder in climbs.items():
            climber._climb(families, fixed, trials, name, ladder)
        best, tails = trials.best, [fixed["tail"]] if "tail" in fixed else TAILS
        if climber is self:
            tails = [tail for tail in tails if tail != best["tail"]]
        else:
            trials = Trials()
        if tails:
            self._try(families, fixed, trials, best, tails)
        return trials

    def _climb(
        self,
        families: Sequence[Family],
        fixed: Settings,
        trials: Trials,
        name: str,
        ladder: Sequence[float],
    ) -> None:
        start = ladder.index(trials.best[name])
        for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
            before = max(trials.scores)
            for value in rungs:
                best = max(trials.scores)
                self._try(families, fixed, trials, trials.best | {name: value})
                if max(trials.scores) <= best:
                    break
            if max(trials.scores) > before:
                return

    def _try(
        self,
        families: Sequence[Family],
        fixed: Settings,
        trials: Trials,
        base: Settings,
        tails: Sequence[float] = (),
    ) -> None:
        """Score scales around `base`'s, and move on for as long as the outermost is the best."""
        sets = [family(base.get("shift", 0), base["shrinkage"]) for family in families]
        # The likelihood's peak narrows with more columns, and with fewer kernels to blur it.
        step = min(0.35, 1.6 / math.sqrt(sets[0].dims)) / (1 if "neighbours" in base else 3)
        reach = 0 if "scale" in fixed else round(SCALE_SPAN / step)
        centre = base["scale"]
        for _ in range(MOST_RECENTRINGS):
            scales = [
                float(f"{centre * math.exp(step * at):.3g}") for at in range(-reach, reach + 1)
            ]
            scales[reach] = centre
            pairs = [(scale, tail) for tail in tails or [base["tail"]] for scale in scales]
            logs = np.concatenate(
                [
                    log_sums(kernels, rows, self.engine, pairs, precision="rough")
                    for kernels, rows in zip(sets, self.held_out, strict=True)
                ]
            ).T
            scores = np.logaddexp(logs, self.floor) @ self.shares
            trials.settings += [base | {"scale": scale, "tail": tail} for scale, tail in pairs]
            trials.logs += list(logs)
            trials.scores += scores.tolist()
            centre = pairs[scores.argmax()][0]
            if not reach or centre not in (scales[0], scales[-1]):
                return
