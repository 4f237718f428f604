"""A run's counts, with a row for each document. Every score and slice is arithmetic on its columns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]
Numbers = NDArray[np.integer[Any]]

_DTYPES = ("<i8", "<f8", "<i4", "<u2")
"""The serialized types of `keys`, `values`, `columns` and `rows`."""


@dataclass(frozen=True, eq=False)
class CountMatrix:
    """A sparse matrix in coordinate format, with rows identified by document key and columns by name."""

    keys: Numbers
    """The documents' keys, in ascending order."""
    names: dict[str, int]
    rows: Numbers
    columns: Numbers
    values: Column
    _dense_columns: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def from_counts(cls, documents: Mapping[int, Mapping[str, float]]) -> "CountMatrix":
        """Build a matrix from `documents`, which maps each document key to its counts by column name."""
        keys = sorted(documents)
        counts = [documents[key] for key in keys]
        names = {name: index for index, name in enumerate(dict.fromkeys(chain.from_iterable(counts)))}
        rows = np.repeat(np.arange(len(keys), dtype=np.int32), [len(row) for row in counts] or 0)
        columns = np.fromiter(map(names.__getitem__, chain.from_iterable(counts)), np.int32)
        values = np.fromiter(chain.from_iterable(row.values() for row in counts), np.float64)
        mask = values != 0
        return cls(np.array(keys, np.int64), names, rows[mask], columns[mask], values[mask])

    @classmethod
    def concatenate_parts(cls, parts: Iterable["CountMatrix"]) -> "CountMatrix":
        """Merge `parts`, which may hold different documents, or different columns of the same documents."""
        parts = [cls.from_counts({}), *parts]
        keys = np.sort(np.concatenate([part.keys for part in parts]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        names: dict[str, int] = {}
        column_maps = [
            np.array([names.setdefault(name, len(names)) for name in part.names], np.int32) for part in parts
        ]
        return cls(
            keys,
            names,
            np.concatenate([np.searchsorted(keys, part.keys).astype(np.int32).take(part.rows) for part in parts]),
            np.concatenate(
                [column_map.take(part.columns) for column_map, part in zip(column_maps, parts, strict=True)]
            ),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, name: str) -> Column:
        """Return the column `name` as a cached dense array. An unknown column is all zeros."""
        if name not in self._dense_columns:
            self._dense_columns[name] = column = np.zeros(len(self))
            if name in self.names:
                cells = np.flatnonzero(self.columns == self.names[name])
                column[self.rows[cells]] = self.values[cells]
        return self._dense_columns[name]

    def sum_column(self, name: str) -> int:
        """Return the sum of the column `name`, rounded to an integer."""
        return round(float(self[name].sum()))

    def select_rows(self, mask: Mask) -> "CountMatrix":
        """Return a matrix of the rows where `mask` is true."""
        if mask.all():
            return self
        cells, row_map = mask[self.rows], np.cumsum(mask, dtype=np.int32) - 1
        return CountMatrix(
            self.keys[mask], self.names, row_map[self.rows[cells]], self.columns[cells], self.values[cells]
        )

    def mask_keys(self, keys: Sequence[int] | Numbers) -> Mask:
        """Return a mask of the rows whose document key is in `keys`."""
        return np.isin(self.keys, keys)

    def select_prefix(self, prefix: str) -> "CountMatrix":
        """Return a matrix of the columns whose names start with `prefix`, with the prefix removed."""
        matching_names = [name for name in self.names if name.startswith(prefix)]
        column_map = np.full(len(self.names), -1, np.int32)
        column_map[[self.names[name] for name in matching_names]] = range(len(matching_names))
        columns = column_map.take(self.columns)
        names, cells = {name.removeprefix(prefix): index for index, name in enumerate(matching_names)}, columns >= 0
        return CountMatrix(self.keys, names, self.rows[cells], columns[cells], self.values[cells])

    def list_nonzero_cells(self) -> set[tuple[int, str]]:
        """Return the document key and the column name of each nonzero count."""
        names = list(self.names)
        return {
            (key, names[index]) for key, index in zip(self.keys[self.rows].tolist(), self.columns.tolist(), strict=True)
        }

    def to_bytes(self) -> bytes:
        """Serialize a matrix of up to 65,536 rows."""
        header = json.dumps([list(self.names), len(self), len(self.values)]).encode()
        arrays = (self.keys, self.values, self.columns, self.rows)
        return b"".join(
            [header, b"\n", *(array.astype(dtype).tobytes() for array, dtype in zip(arrays, _DTYPES, strict=True))]
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "CountMatrix":
        """Deserialize the result of `to_bytes`, without copying the arrays."""
        offset = data.index(b"\n") + 1
        names, row_count, cell_count = json.loads(data[:offset])
        arrays: list[Any] = []
        for dtype, size in zip(_DTYPES, (row_count, cell_count, cell_count, cell_count), strict=True):
            arrays.append(np.frombuffer(data, dtype, size, offset))
            offset += arrays[-1].nbytes
        keys, values, columns, rows = arrays
        return cls(keys, {name: index for index, name in enumerate(names)}, rows, columns, values)
