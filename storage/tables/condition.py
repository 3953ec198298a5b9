"""`--where`: one SQL condition on a row's own values."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.tables.names import find_columns


class Condition:
    def __init__(self, text: str, names: list[str], origin: str) -> None:
        self._database = duckdb.connect(
            config={
                "enable_external_access": False,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "threads": 1,
                "lock_configuration": True,
            }
        )
        try:
            self._expression = duckdb.SQLExpression(text)
            query = f"select {self._expression}"
            found = self._database.execute("select json_serialize_sql(?::varchar)", [query])
        except duckdb.Error as error:
            raise _refusal(error) from None
        nodes = list(_nodes(json.loads(found.fetchall()[0][0])))
        if ";" in re.sub(r"'[^']*'|\"[^\"]*\"", "", text) or any(
            node.get("class") in ("SUBQUERY", "WINDOW", "STAR") for node in nodes
        ):
            raise InputError("--where takes one condition on a row's own values, and no query.")
        written = sorted(
            {node["column_names"][-1] for node in nodes if node.get("class") == "COLUMN_REF"}
            - {"current_date", "current_timestamp"}
        )
        self.columns = dict(zip(written, find_columns(written, names, origin), strict=True))
        """The column that each name in the condition means."""

    def holds(self, columns: Mapping[str, pa.Array], count: int) -> Array:
        """For each row. As in SQL, a comparison with a gap does not hold."""
        given = {written: columns[name] for written, name in self.columns.items()}
        rows = pa.table(given or {"row": pa.nulls(count, pa.int8())})
        try:
            with self._database.cursor() as cursor:
                answer = cursor.from_arrow(rows).select(self._expression).to_arrow_table()
        except duckdb.Error as error:
            raise _refusal(error) from None
        if answer.num_rows != count or answer.schema.types != [pa.bool_()]:
            raise InputError('--where must be true or false for each row, like "age >= 18".')
        return np.asarray(answer[0].fill_null(False))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)


def _refusal(error: Exception) -> InputError:
    return InputError(f"--where: {str(error).splitlines()[0]}")
