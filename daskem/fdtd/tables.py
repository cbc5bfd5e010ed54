"""Assembling the kernels' tables for one block from those of its features."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from daskem.fdtd.feature import Block, BlockFeature, ColumnList
from daskem.kernels.layout import COLUMN_LISTS, DELAY_TAP, DELAYED_SUM, MEAN_TAP, Tables


def assemble_tables(block: Block, features: Iterable[BlockFeature]) -> Tables:
    """End the reservations, and sort the features' lists by the column that executes each entry."""
    records, columns = block.records, block.coefficients.columns
    records.close()
    columns["start"] = records.starts[:, :-1]
    # Only a strike map's runs have delayed sums.
    tables: dict[str, Any] = {
        "delayed_sums": ColumnList.joined(DELAYED_SUM, []),
        "delay_taps": np.zeros(0, DELAY_TAP),
        "mean_taps": np.zeros(0, MEAN_TAP),
    }
    tables |= {name: table for feature in features for name, table in feature.tables().items()}
    counts = np.column_stack(
        [np.bincount(tables[name].columns + 1, minlength=records.region.size + 1) for name in COLUMN_LISTS]
    )
    for name, table in tables.items():
        if isinstance(table, ColumnList):
            tables[name] = table.entries.take(np.argsort(table.columns, kind="stable"))
    return Tables(
        height=records.height,
        columns=columns,
        coefficients=block.coefficients.values,
        first=counts.cumsum(axis=0, dtype=np.int32),
        **tables,
    )
