"""Small tables that need no file."""

import numpy as np
lazy from sklearn import datasets

from storage.tables.arrays import array_table
from storage.tables.table import Table
lazy from kde_tasks.known import Draws

# Lives of car batteries in years, from Walpole, "Probability and Statistics for Engineers and
# Scientists".
BATTERY_YEARS = (
    *(2.2, 4.1, 3.5, 4.5, 3.2, 3.7, 3.0, 2.6, 3.4, 1.6, 3.1, 3.3, 3.8, 3.1, 4.7, 3.7, 2.5, 4.3),
    *(3.4, 3.6, 2.9, 3.3, 3.9, 3.1, 3.3, 3.1, 3.7, 4.4, 3.2, 4.1, 1.9, 3.4, 4.7, 3.8, 3.2, 2.6),
    *(3.9, 3.0, 4.2, 3.5),
)
KNOWN_ROWS = 1000


def open_example(name: str) -> Table:
    if name == "battery":
        return array_table(f"example:{name}", {"years": np.array(BATTERY_YEARS)})
    found = getattr(datasets, f"load_{name}")()
    arrays = {"x": found.data, "label": found.target_names[found.target]}
    table = array_table(f"example:{name}", arrays, {"x": list(map(str, found.feature_names))})
    table.label = "label"
    return table


def open_known(name: str) -> Table:
    x = Draws(name, KNOWN_ROWS)[:]
    columns = [f"x{place + 1}" for place in range(x.shape[1])]
    return array_table(f"known:{name}", {"x": x}, {"x": columns})
