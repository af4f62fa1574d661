"""Drift of predictions, features and text, on samples, against the rows that a version learned from."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
import polars as pl
from evidently import ColumnType
from evidently.legacy.calculations.stattests import jensenshannon_stat_test

from clicklift.arrays import Ints
from clicklift.data.fields import WEIGHT, Fields
from clicklift.data.log import Log, compact
from clicklift.hashing import digest, hash_strings
from clicklift.monitoring.results import Drift
from clicklift.monitoring.windows import sample
from clicklift.registry.champion import PREDICTIONS, Version
from clicklift.storage import Workspace
from clicklift.text.tokens import words

_FORMAT = "1"
_READ_ROWS, _KEPT_ROWS = 1_000_000, 10_000
_BINS, _CATEGORIES = 10, 20
_FEWEST_HITS = 300  # chance alone moves the figures of fewer past the margins
_MARGINS = {"distance": 0.1, "unseen words": 0.05, "new ads": 0.2}

_Measure = Literal["distance", "unseen words", "new ads"]


@dataclass(frozen=True)
class Reference:
    """Samples of a version's training rows and of its holdout, and the words and ads that it has seen."""

    training: dict[str, pl.Series]
    holdout: dict[str, pl.Series]
    seen: dict[str, pl.Series]  # sorted keys

    @classmethod
    def load(cls, workspace: Workspace, version: Version, logged: bool) -> Self:
        """Made on first use, and kept. A log's own predictions are compared with its own earlier ones."""
        path = f"monitor/references/{digest(_FORMAT, version.evaluation, str(logged))}.parquet"
        if not workspace.exists(path):
            parts = vars(cls._make(workspace, version, logged)).items()
            lists = (
                values.implode().alias(f"{part} {name}")
                for part, each in parts
                for name, values in each.items()
            )
            pl.DataFrame(lists).write_parquet(content := io.BytesIO())
            workspace.create(path, content.getvalue())
        found: dict[str, dict[str, pl.Series]] = {"training": {}, "holdout": {}, "seen": {}}
        for stored in pl.read_parquet(workspace.read(path)):
            part, name = stored.name.split(" ", 1)
            found[part][name] = stored[0]
        return cls(**found)

    @classmethod
    def _make(cls, workspace: Workspace, version: Version, logged: bool) -> Self:
        log = Log.open(workspace.fetch(version.rows) / "log")
        scored = pl.read_parquet(
            workspace.read(f"{version.evaluation}/{PREDICTIONS}"), columns=["predicted_ctr", "weight"]
        )
        fields, held = log.fields, log.totals.rows - scored.height
        texts = [*fields.context_text, *fields.ad_text]
        compared = _compared(fields)
        if logged and "predicted_ctr" in next(log.scans()).collect_schema():
            compared.append("predicted_ctr")
        columns, row, parts = [WEIGHT, "ad_id", *texts, *compared], 0, ([], [])  # type: ignore[var-annotated]
        ads = np.zeros(0, np.int64)
        for rows in log.partitions(columns):
            cut, row = min(rows.height, max(0, held - row)), row + rows.height
            ads = np.union1d(ads, hash_strings(rows["ad_id"][:cut].unique()))
            for side, part in zip(parts, (rows[:cut], rows[cut:]), strict=True):
                if part.height:
                    share = -(-_READ_ROWS * part.height // log.totals.rows)
                    side.append(part if share >= part.height else compact(sample(part, share)))
        read, holdout = pl.concat(parts[0]), sample(pl.concat(parts[1]), _KEPT_ROWS).drop(WEIGHT).to_dict()
        training = sample(read.select(WEIGHT, *compared), _KEPT_ROWS).drop(WEIGHT).to_dict()
        if not logged:  # predictions on its training rows would be too sure
            predicted = sample(scored.rename({"weight": WEIGHT}), _KEPT_ROWS)["predicted_ctr"]
            training["predicted_ctr"] = holdout["predicted_ctr"] = predicted
        seen = {name: pl.Series(np.unique(words(read[name].unique()).keys)) for name in texts}
        return cls(training, holdout, seen | {"ad_id": pl.Series(ads)})

    @property
    def columns(self) -> list[str]:
        return [*self.training, *self.seen]

    def compare(self, rows: pl.DataFrame, hits: int) -> list[Drift]:
        """`rows` are a sample of a window of so many hits. A column that they lack is passed over."""
        found = []
        for column in self.columns:
            if column in rows.columns:
                (measure, value), usual = self._measure(column, rows[column]), self._usual[column]
                drifted = value > usual + _MARGINS[measure] if hits >= _FEWEST_HITS else None
                found.append(Drift(column=column, measure=measure, value=value, usual=usual, drifted=drifted))
        return found

    @cached_property
    def _usual(self) -> dict[str, float]:
        return {column: self._measure(column, self.holdout[column])[1] for column in self.columns}

    @cached_property
    def _bins(self) -> dict[str, tuple[pl.Series, pd.Series]]:
        """Each column's edges or commonest values, and the bins of its training sample."""
        found = {}
        for column, values in self.training.items():
            known = values.drop_nulls()
            if values.dtype.is_numeric():
                ordered = known.sort()
                marks = (
                    ordered.gather(np.arange(_BINS) * len(known) // _BINS).unique().sort()
                    if len(known)
                    else known
                )
            else:
                counted = known.alias("value").value_counts().sort("count", "value", descending=True)
                marks = counted["value"].head(_CATEGORIES)
            found[column] = marks, _binned(values, marks)
        return found

    def _measure(self, column: str, values: pl.Series) -> tuple[_Measure, float]:
        if column in self.training:
            marks, usual = self._bins[column]
            test = jensenshannon_stat_test(usual, _binned(values, marks), ColumnType.Categorical, None)
            return "distance", float(np.nan_to_num(test.drift_score))
        known = self.seen[column].to_numpy()
        if column == "ad_id":
            return "new ads", _unseen(hash_strings(values.cast(pl.String)), known)
        return "unseen words", _unseen(words(values.cast(pl.String)).keys, known)


def _compared(fields: Fields) -> list[str]:
    return [*fields.categorical, *fields.numeric]


def _binned(values: pl.Series, marks: pl.Series) -> pd.Series:
    """Missing values have a bin of their own, since a feature that stops arriving is the commonest break."""
    values = values.cast(marks.dtype, strict=False)
    if marks.dtype.is_numeric():
        bins = np.searchsorted(marks.to_numpy(), values.to_numpy(), side="right")
    else:
        bins = (
            values.cast(pl.Enum(marks), strict=False)
            .to_physical()
            .fill_null(len(marks))
            .to_numpy()
            .astype(int)
        )
    return pd.Series(np.where(values.is_null().to_numpy(), -1, bins))


def _unseen(keys: Ints, known: Ints) -> float:
    if not (len(keys) and len(known)):
        return float(len(keys) > 0)
    return float(np.mean(known.take(np.searchsorted(known, keys), mode="clip") != keys))
