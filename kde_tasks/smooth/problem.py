"""Training rows in the coordinates of the fit, and the families of kernels that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.methods.training import Training
from kde_tasks.model import Transform
from kde_tasks.pairs import spatial_order
from kde_tasks.smooth.chain import full_kernels
from kde_tasks.smooth.coordinates import coordinates, robust_scaling, whitening
from kde_tasks.smooth.graph import Graph
from kde_tasks.smooth.low_rank import LowRankKernels
from kde_tasks.smooth.regions import region_kernels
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
    engine: Engine

    @classmethod
    def of(
        cls, training: Training, listed: int, spare: float, rank: int, engine: Engine, seed: int
    ) -> "Problem":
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
        sample = replace(sample, sources=places[drawn])
        return cls(transform, graph, order, sample, rank, listed, engine)

    def families(self, sets: Sequence[Settings], kept: Array | None = None) -> Iterator[Family]:
        """A family for each of the sets, from the rows at `kept`. Regions come before neighbours."""
        sample, kept = self.sample, np.arange(len(self.order)) if kept is None else kept
        if len(kept) < len(self.graph.rows):
            inside = np.zeros(len(self.graph.rows), bool)
            inside[kept] = True
            sample = sample.subset(np.flatnonzero(inside[sample.sources]), Engine())
        matrix, made = self.transform.matrix, {}
        assert matrix is not None
        for count in (own["regions"] for own in sets if "regions" in own):
            if count not in made:
                made[count] = region_kernels(sample, count, matrix)
            yield made[count]
        del sample, made
        sizes = [own["neighbours"] for own in sets if "neighbours" in own]
        if sizes:
            graph = self.graph.among(kept, self.listed, self.engine)
            distinct = sorted(set(sizes))
            families: Iterator[Family] = (
                (LowRankKernels(graph, size, self.rank, self.engine) for size in distinct)
                if self.rank
                else full_kernels(graph, distinct, self.engine, matrix)
            )
            for size, family in zip(distinct, families, strict=True):
                yield from [family] * sizes.count(size)
