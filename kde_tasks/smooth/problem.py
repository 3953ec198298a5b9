"""Training rows in the coordinates of the fit, and the families of kernels that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.methods.training import Training
from kde_tasks.model import Transform
from kde_tasks.pairs import spatial_order
from kde_tasks.smooth.chain import full_kernels
from kde_tasks.smooth.coordinates import coordinates, robust_scaling, whitening
from kde_tasks.smooth.graph import Graph
from kde_tasks.smooth.low_rank import LowRankKernels
from kde_tasks.smooth.regions import SharedKernels, region_kernels
from kde_tasks.smooth.search import Family
from kde_tasks.smooth.settings import Settings

SAMPLE_ROWS = 200_000
SAMPLE_VALUES = 2**23


@dataclass(frozen=True)
class Problem:
    transform: Transform
    graph: Graph
    """All rows, transformed, in spatial order."""
    order: Array
    """Where each of those stood among the training rows."""
    sample: Training
    """Rows in memory, scaled but not whitened, in random order. Sources are the graph's rows."""
    rank: int
    listed: int

    @classmethod
    def of(
        cls, training: Training, listed: int, spare: float, rank: int, engine: Engine, seed: int
    ) -> Problem:
        """Each row lists `listed` neighbours, even when a share `spare` of the rows is left out."""
        count, dims = training.x.shape
        size = min(count, SAMPLE_ROWS, SAMPLE_VALUES // dims)
        drawn = np.random.default_rng(seed).choice(count, size, replace=False)
        sample = training.subset(drawn, Engine())
        scaling = robust_scaling(sample.x[:])
        sample = replace(sample, x=coordinates(slice(None), sample.x, scaling))
        transform = replace(scaling, matrix=whitening(sample, wide=rank > 0))
        (x,) = engine.map(coordinates, count, training.x, transform, width=4 * dims, cost=dims**2)
        order = spatial_order(x, engine)
        rows = replace(training, x=x).subset(order, engine)
        del x
        places = np.empty(count, int)
        places[order] = np.arange(count)
        graph = Graph.of(rows, round(listed / (1 - spare)), engine)
        return cls(transform, graph, order, replace(sample, sources=places[drawn]), rank, listed)

    def families(
        self, sets: Sequence[Settings], engine: Engine, kept: Array | None = None
    ) -> Iterator[Family]:
        """A family for each of the sets, which are in order, from the graph's rows at `kept`."""
        kept = np.arange(len(self.order)) if kept is None else kept
        yield from self._broad([own for own in sets if "neighbours" not in own], kept, engine)
        local = [own for own in sets if "neighbours" in own]
        for stride, alike in groupby(local, lambda own: own.get("stride", 1)):
            sizes = [own["neighbours"] for own in alike]
            yield from self._local(sizes, self._graph(kept, stride, engine), engine)

    @property
    def _whitening(self) -> Array:
        assert self.transform.matrix is not None
        return self.transform.matrix

    def _broad(self, sets: list[Settings], kept: Array, engine: Engine) -> Iterator[Family]:
        inside = np.zeros(len(self.order), bool)
        inside[kept] = True
        sample = self.sample.subset(np.flatnonzero(inside[self.sample.sources]), Engine())
        regions = cache(lambda count: region_kernels(sample, count, self._whitening))
        for own in sets:
            if "shared" in own:
                yield SharedKernels(self.graph.rows.subset(kept, engine), regions(1), engine)
            else:
                yield regions(own["regions"])

    def _graph(self, kept: Array, stride: int, engine: Engine) -> Graph:
        stride = min(stride, len(kept) // 2)
        if stride == 1:
            return self.graph.among(kept, self.listed, engine)
        # In spatial order, each chosen row can stand for those that follow it.
        starts = np.arange(0, len(kept), stride)
        weights = np.add.reduceat(self.graph.rows.weights[kept], starts)
        rows = self.graph.rows.subset(kept[starts], engine)
        return Graph.of(replace(rows, weights=weights / weights.mean()), self.listed, engine)

    def _local(self, sizes: list[int], graph: Graph, engine: Engine) -> Iterator[Family]:
        distinct = sorted(set(sizes))
        families: Iterator[Family] = (
            (LowRankKernels(graph, size, self.rank, engine) for size in distinct)
            if self.rank
            else full_kernels(graph, distinct, engine, self._whitening)
        )
        for size, family in zip(distinct, families, strict=True):
            yield from [family] * sizes.count(size)
