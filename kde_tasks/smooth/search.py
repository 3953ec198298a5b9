"""Try settings of one set of kernels on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.model import KernelSet, log_sums
from kde_tasks.smooth.settings import Settings

Family = Callable[[float, float], KernelSet]
"""The kernels for a shift and a shrinkage."""

SHIFTS = (0.0, 0.3, 0.6, 1.0)
SHRINKAGES = (0.0, 0.03, 0.3, 3.0, 30.0)
TAILS = (math.inf, 30.0, 10.0, 5.0, 3.0)
SCALE_SPAN = 1.05
"""Scales are tried this far to either side of the best so far, in logs."""
MOST_RECENTRINGS = 6


@dataclass
class Trials:
    """Settings that were tried, and the log-density of every held-out row under each."""

    settings: list[Settings] = field(default_factory=list)
    logs: list[Array] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def best(self) -> Settings:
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

    def search(self, families: Sequence[Family], fixed: Settings, start: Settings) -> Trials:
        """Climb from `start`, one setting at a time. `families` has each fold's kernels."""
        trials = Trials()
        self._try(families, fixed, trials, start | fixed)
        climbs = {"shrinkage": SHRINKAGES} | ({"shift": SHIFTS} if "neighbours" in fixed else {})
        for name, ladder in climbs.items():
            if name not in fixed:
                self._climb(families, fixed, trials, name, ladder)
        if "tail" not in fixed:
            others = [tail for tail in TAILS if tail != trials.best["tail"]]
            self._try(families, fixed, trials, trials.best, others)
        return trials

    def _climb(
        self,
        families: Sequence[Family],
        fixed: Settings,
        trials: Trials,
        name: str,
        ladder: Sequence[float],
    ) -> None:
        start = ladder.index(trials.best[name])  # type: ignore[literal-required]
        for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
            before = max(trials.scores)
            for value in rungs:
                best = max(trials.scores)
                self._try(families, fixed, trials, trials.best | {name: value})  # type: ignore[operator]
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
