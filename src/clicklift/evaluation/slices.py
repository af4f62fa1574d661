"""Turns a column into a few slices, named alike in evaluation and in monitoring."""

from collections.abc import Collection

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints

POOLED = "(other)"
ABSENT = "(none)"


def split(
    values: pl.Series, weight: Doubles, most: int, keep: Collection[str] = ()
) -> tuple[list[str], Ints]:
    """The slices' labels in the order of their values, and each row's index among them.

    The `most` values with the most impressions and those labelled in `keep` are slices; the rest are pooled.

    >>> labels, index = split(pl.Series([2.0, None, 3.0, 4.0]), np.array([5, 4, 1, 1]), most=2)
    >>> labels, index.tolist()
    (['2', '(none)', '(other)'], [0, 1, 2, 2])
    """
    rows = pl.DataFrame({"value": values, "weight": weight})
    text = pl.col("value").cast(pl.String)
    label = (text.str.strip_suffix(".0") if values.dtype.is_float() else text).fill_null(ABSENT)
    # Rounded, since the order in which threads add would otherwise decide ties.
    largest = pl.col("weight").round(3).rank("ordinal", descending=True) <= most
    table = (
        rows.group_by("value")
        .agg(pl.col("weight").sum())
        .sort("value", nulls_last=True)
        .select(
            "value", label=pl.when(largest | label.is_in(list(keep))).then(label).otherwise(pl.lit(POOLED))
        )
    )
    labels = sorted(table["label"].unique(maintain_order=True), key=lambda name: name == POOLED)
    table = table.select("value", index=pl.col("label").cast(pl.Enum(labels)).to_physical())
    index = rows.join(table, on="value", how="left", nulls_equal=True, maintain_order="left")["index"]
    return labels, index.to_numpy().astype(np.int64)
