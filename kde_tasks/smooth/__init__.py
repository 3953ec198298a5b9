"""`smooth-mll`: a bandwidth matrix for every row, smoothed over the neighbourhood graph."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from kde_tasks.blocks import Engine
from kde_tasks.errors import InputError
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet, Model
from kde_tasks.smooth import settings
from kde_tasks.smooth.chain import SIZES, WARM_UP_SIZE
from kde_tasks.smooth.low_rank import default_rank
from kde_tasks.smooth.problem import Problem
from kde_tasks.smooth.search import Family
from kde_tasks.smooth.settings import Neighbours, Scale, Settings, Shift, Shrinkage, Tail
from kde_tasks.smooth.tuning import fold_count, tune

REGION_COUNTS = (3, 8, 20)
MOST_SHARED_COLUMNS = 3
MOST_SHARED_ROWS = 5000


def fit(
    training: Training,
    engine: Engine,
    seed: int,
    *,
    neighbours: Neighbours | list[Neighbours] | None = None,
    shift: Shift | None = None,
    shrinkage: Shrinkage | None = None,
    scale: Scale | None = None,
    tail: Tail | None = None,
    rank: Annotated[int, Ge(0), Le(256)] | None = None,
    sets: list[Settings] | None = None,
) -> Model:
    training.require_rows(2, "smooth-mll")
    count, dims = training.x.shape
    rank = default_rank(dims) if rank is None else rank
    if sets is not None and neighbours is not None:
        raise InputError("give smooth-mll either sets or neighbours")
    droppable = sets is None and neighbours is None
    if sets is None:
        sets = _usual_sets(count, dims, rank, neighbours)
    settings.check(sets)
    everywhere: Any = {"tail": tail}
    local: Any = everywhere | {"shift": shift, "shrinkage": shrinkage, "scale": scale}
    sets = [own | _given(local if "neighbours" in own else everywhere) for own in sets]
    sets.sort(key=settings.making_order)

    largest = max(own.get("neighbours", 0) for own in sets)
    listed = (
        largest if rank else max(min(4 * largest, 2 * SIZES[-1]), 2 * largest, 2 * WARM_UP_SIZE)
    )
    problem = Problem.of(training, max(1, listed), 1 / fold_count(count), rank, engine, seed)
    if not all(map(settings.is_complete, sets)):
        sets = tune(training, problem, sets, droppable, engine, seed)
    total, families = sum(own["weight"] for own in sets), problem.families(sets, engine)
    kernels = tuple(
        _kernels(family, own, own["weight"] / total, engine)
        for own, family in zip(sets, families, strict=True)
    )
    tuned = {"rank": rank, "sets": [settings.as_json(own) for own in sets]}
    return Model(problem.transform, kernels, tuned)


def _usual_sets(count: int, dims: int, rank: int, sizes: int | list[int] | None) -> list[Settings]:
    plain = sizes is None and not rank
    strides = [4**power for power in range(1, 8)] if plain else []
    if sizes is None and rank:
        sizes = [max(2, min(4 * rank, count // 4))]
    elif sizes is None:
        sizes = [size for size in SIZES if size < count / 2] or [max(2, count // 3)]
    # Where a kernel can't hold all of its neighbourhood's shape, regions hold the rest.
    regions = [1, *(regions for regions in REGION_COUNTS if rank and count >= regions * dims)]
    sets: list[Settings] = [
        # A faint, heavy-tailed kernel, under which no stray row is absurdly unlikely.
        {"regions": 1, "shrinkage": 0.0, "tail": 3.0, "scale": 1.0, "weight": min(1e-3, 1 / count)}
    ]
    sets += [{"regions": number} for number in regions]
    if plain and dims <= MOST_SHARED_COLUMNS and count <= MOST_SHARED_ROWS:
        sets.append({"shared": True})
    sets += [{"neighbours": size} for size in np.unique(sizes).tolist()]
    sets += [{"neighbours": SIZES[-1], "stride": n} for n in strides if count >= 2 * n * SIZES[-1]]
    return sets


def _given(options: dict[str, Any]) -> Any:
    return {name: value for name, value in options.items() if value is not None}


def _kernels(family: Family, own: Settings, weight: float, engine: Engine) -> KernelSet:
    kernels = family(own.get("shift", 0), own["shrinkage"])
    log_weights = engine.put(kernels.log_weights[:] + np.log(weight))
    return replace(kernels, log_weights=log_weights, tail=own["tail"], scale=own["scale"])
