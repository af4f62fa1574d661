"""What the stack reads of a (context, ad) pair, with the work on each side done once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.counters.definition import Definition
from clicklift.counters.keys import column_keys
from clicklift.data.fields import Fields
from clicklift.data.log import microseconds
from clicklift.data.pairs import Pairs
from clicklift.hashing import MISSING
from clicklift.signals.protocol import Signal
from clicklift.text.tokens import FEW_TEXTS

Features = dict[str, Floats]
"""A column of one value a pair for each feature's name."""

Counters = Floats | Callable[[Mapping[str, Ints], Ints], Floats]
"""The counters' (features, pairs), or what looks them up by each column's keys and times in microseconds."""

_HOUR_OF_DAY, _WEEKDAY, _QUERY_LENGTH = "timestamp.hour", "timestamp.weekday", "query.length"
_TITLE_SHAPE = ("title.length", "title.words", "title.questions", "title.exclamations")
_HOUR = 3_600_000_000
_MAX_CATEGORIES = 60
_MIN_CATEGORY_ROWS = 50
_STRAY_SHARE = 0.1  # of the commonest position's rows


@dataclass(frozen=True)
class Side:
    """Encoded contexts or ads."""

    keys: Arrays  # by column, for counters
    values: Arrays  # by feature
    signals: dict[str, Arrays]  # by signal


@dataclass(frozen=True)
class Batch:
    """Pair i is context `context[i]` with ad `ad[i]`, and has row i of `own` (its position and the like)."""

    contexts: Side
    ads: Side
    own: Side
    context: Ints
    ad: Ints
    timestamps: Ints  # of each context, in microseconds

    def keys(self) -> Arrays:
        return self._gather(lambda side: side.keys)

    def values(self) -> Features:
        return self._gather(lambda side: side.values)

    def _gather(self, part: Callable[[Side], Arrays]) -> Arrays:
        """One entry a pair, from all three sides."""
        return {
            **{name: array.take(self.context) for name, array in part(self.contexts).items()},
            **{name: array.take(self.ad) for name, array in part(self.ads).items()},
            **part(self.own),
        }


class Schema(BaseModel):
    """The columns and counters that a bundle reads, and how columns become features."""

    fields: Fields
    counters: Definition
    calendar: list[str]
    categories: dict[str, list[int]]  # the sorted keys of a column's commonest values; a code is an index
    defaults: dict[str, float]  # for a request without position or depth

    @classmethod
    def fit(cls, rows: pl.DataFrame, fields: Fields, counters: Definition) -> Self:
        """`rows` are the stack's, in time order."""
        span = rows["timestamp"][-1] - rows["timestamp"][0]
        usual = {"position": _top(pl.col("position")), "depth": pl.col("depth").quantile(0.5, "lower")}
        defaults = {name: rows.select(value).item() for name, value in usual.items() if name in fields.all}
        return cls(
            fields=fields,
            counters=counters,
            # Until a cycle has come round twice, it only tells early rows from late ones.
            calendar=[name for name, days in ((_HOUR_OF_DAY, 2), (_WEEKDAY, 14)) if span >= timedelta(days)],
            categories={name: _commonest(column_keys(rows[name])) for name in fields.categorical},
            defaults={name: value for name, value in defaults.items() if value is not None},
        )

    @property
    def plain_names(self) -> list[str]:
        """The features that come from the row alone."""
        length = [_QUERY_LENGTH] if "query" in self.fields.context_text else []
        return [*self.fields.numeric, *self.categories, *self.calendar, *length]

    @property
    def title_names(self) -> tuple[str, ...]:
        """The features of the title's shape, which signals lose when they cut it into tokens."""
        return _TITLE_SHAPE if "title" in self.fields.ad_text else ()

    def encode(self, rows: pl.DataFrame, signals: Mapping[str, Signal]) -> Batch:
        """`rows` have `timestamp` and every field."""
        pairs = Pairs.of(rows, self.fields)
        return Batch(
            contexts=self.encode_contexts(pairs.contexts, signals),
            ads=self.encode_ads(pairs.ads, signals),
            own=self.encode_own(rows),
            context=pairs.context,
            ad=pairs.ad,
            timestamps=microseconds(pairs.contexts),
        )

    def encode_contexts(self, contexts: pl.DataFrame, signals: Mapping[str, Signal]) -> Side:
        keys, values = self._plain(contexts, self.fields.context)
        hours = microseconds(contexts) // _HOUR
        cycles = {_HOUR_OF_DAY: hours % 24, _WEEKDAY: (hours // 24 + 3) % 7}  # the epoch began on a Thursday
        values |= {name: cycles[name].astype(np.float32) for name in self.calendar}
        if "query" in self.fields.context_text:
            values[_QUERY_LENGTH] = _lengths(contexts["query"])
        return Side(keys, values, {name: s.encode_contexts(contexts) for name, s in signals.items()})

    def encode_ads(self, ads: pl.DataFrame, signals: Mapping[str, Signal]) -> Side:
        keys, values = self._plain(ads, self.fields.ad)
        if self.title_names:
            values.update(zip(self.title_names, _shapes(ads["title"]), strict=True))
        return Side(keys, values, {name: signal.encode_ads(ads) for name, signal in signals.items()})

    def encode_own(self, rows: pl.DataFrame) -> Side:
        return Side(*self._plain(rows, self.fields.pair_numeric), {})

    def features(self, batch: Batch, counters: Counters, signals: Mapping[str, Signal]) -> Features:
        if callable(counters):
            counters = counters(batch.keys(), batch.timestamps[batch.context])
        features = batch.values()
        features.update(zip(self.counters.feature_names, counters, strict=True))
        for name, signal in signals.items():
            scores = signal.score(
                batch.contexts.signals[name], batch.ads.signals[name], batch.context, batch.ad
            )
            features.update(zip(signal.columns, scores, strict=True))
        return features

    def _plain(self, frame: pl.DataFrame, columns: Sequence[str]) -> tuple[Arrays, Arrays]:
        keys = {name: column_keys(frame[name]) for name in columns if name in self.counters.key_columns}
        values: Arrays = {}
        for name in columns:
            if name in self.categories:
                values[name] = _codes(keys[name], np.array(self.categories[name], np.int64))
            elif name in self.fields.numeric:
                values[name] = _floats(frame[name])
                if name in self.defaults:
                    values[name][np.isnan(values[name])] = self.defaults[name]
        return keys, values


def _top(positions: pl.Expr) -> pl.Expr:
    """The lowest position, leaving out strays such as a 0 in a log that counts from 1."""
    known = positions.drop_nulls()
    counts = known.unique_counts()
    return known.unique(maintain_order=True).filter(counts >= _STRAY_SHARE * counts.max()).min()


def _floats(numbers: pl.Series) -> Floats:
    with np.errstate(over="ignore"):
        return numbers.to_numpy().astype(np.float32)


def _lengths(texts: pl.Series) -> Floats:
    if len(texts) <= FEW_TEXTS:
        return np.array([len(text or "") for text in texts.to_list()], np.float32)
    return _floats(texts.str.len_chars().fill_null(0))


def _shapes(titles: pl.Series) -> Floats:
    """An array of (`_TITLE_SHAPE`, titles). For a request's few titles, Python is faster than polars."""
    shapes = [
        (len(title), title.count(" "), "?" in title or "？" in title, "!" in title or "！" in title)
        for title in (title or "" for title in titles.to_list())
    ]
    return np.array(shapes, np.float32).reshape(-1, len(_TITLE_SHAPE)).T.copy()


def _commonest(keys: Ints) -> list[int]:
    """Rarer values reach the trees through their counters alone."""
    values, counts = np.unique(keys[keys != MISSING], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    return sorted(values[top[counts[top] >= _MIN_CATEGORY_ROWS]].tolist())


def _codes(keys: Ints, known: Ints) -> Floats:
    index = np.searchsorted(known, keys)
    return np.where(np.searchsorted(known, keys, side="right") > index, index, np.nan).astype(np.float32)
