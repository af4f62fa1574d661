"""An inverted index that gives the exact top k of `static[ad] + Σ weight × impact`, for weights of any sign.

Ads are scored a block at a time, a term at a time, so that the sums stay in the first-level cache. A rare
term is a list of ads. A common one is a column with a byte for every ad, which is added with vector
instructions or, as in MaxScore, read only for the ads that could still reach the top.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Floats, Ints, kernel
from clicklift.text.sparse import Sparse

Mask = NDArray[np.bool_]
_Bytes = NDArray[np.uint8]

MAX_IMPACT = 255

_BLOCK = 4096
_COMMON = 16  # a term that one ad in this many has is quicker to add as a column
_LOOKUPS = 64  # as many single bytes are read in the time that adding a block of a column takes
_BINS = 2048
_SLACK = 1.5
_ROW_BITS = (1 << 32) - 1


class Postings(NamedTuple):
    """Term t is row `column[t]` of `columns` or, where that is -1, `starts[t]:starts[t + 1]` of the lists."""

    starts: Ints
    ads: NDArray[np.uint32]
    impacts: _Bytes
    column: Ints
    columns: _Bytes
    highest: _Bytes  # of each column

    @classmethod
    def of(cls, vectors: Sparse, terms: int) -> Self:
        """Inverts the ads' vectors, whose keys are below `terms`. Values from 0 to 1 become `impacts_of`."""
        from scipy.sparse import csr_array  # a server's workers only read an index

        size = len(vectors.offsets) - 1
        lists = csr_array((impacts_of(vectors.values), vectors.keys, vectors.offsets), (size, terms)).tocsc()
        lengths = np.diff(lists.indptr)
        common = lengths * _COMMON > size
        columns = np.ascontiguousarray(lists[:, common].T.toarray())
        rare = np.repeat(~common, lengths)
        return cls(
            starts=np.append(0, np.cumsum(lengths * ~common, dtype=np.int64)),
            ads=lists.indices[rare].astype(np.uint32),
            impacts=lists.data[rare],
            column=np.where(common, np.cumsum(common) - 1, -1),
            columns=columns,
            highest=columns.max(axis=1, initial=0),
        )

    def top(
        self,
        terms: Ints,
        weights: Floats,
        static: Floats,
        k: int,
        allowed: Mask | None = None,
        floor: float = -np.inf,
    ) -> Ints:
        """The best k of the allowed ads that have a term and whose Σ weight × impact is at least `floor`.

        The best is first, and of equals the earlier. A term may repeat; one below 0 is ignored.
        """
        size = self.columns.shape[1]
        if len(static) != size or (allowed is not None and len(allowed) != size):  # kernels do not check
            raise ValueError(f"expected static scores and a mask of {size} ads")
        common = self.column[terms[terms >= 0]] if len(self.column) else terms[:0]
        terms, weights = terms[terms >= 0], weights[terms >= 0]
        listed = common < 0
        common, common_weights = common[~listed], weights[~listed]
        bounds = common_weights * self.highest[common]
        order = np.argsort(-np.abs(bounds), kind="stable")
        query = (
            *(self.starts, self.ads, self.impacts, terms[listed], weights[listed]),
            *(self.columns, common[order], common_weights[order], bounds[order]),
            *(static, np.zeros(0, np.bool_) if allowed is None else allowed, np.float32(floor), k),
        )
        ads, scores, complete = _search(*query, _SLACK)
        if not complete:
            ads, scores, _ = _search(*query, np.inf)
        return best_first(ads, scores, k)


def impacts_of(values: Floats) -> _Bytes:
    """Values from 0 to 1 as whole numbers from 1 to `MAX_IMPACT`.

    >>> impacts_of(np.array([0.0001, 0.2, 1], np.float32)).tolist()
    [1, 51, 255]
    """
    return np.rint(values * MAX_IMPACT).clip(1, MAX_IMPACT).astype(np.uint8)


def best_first(ads: Ints, scores: Floats, k: int) -> Ints:
    """The k ads with the highest scores; of equals, the lower number first.

    >>> best_first(np.array([9, 4, 7, 5]), np.array([-1, 2, -3, -1], np.float32), 3).tolist()
    [4, 5, 9]
    """
    # One sort of integers, which numpy vectorizes: the negated score's bits in order, then the ad.
    bits = (np.float32(0) - scores).view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32 | ads
    if len(keys) > 2 * k:
        keys = np.partition(keys, k)[:k]
    keys.sort()
    return keys[:k] & _ROW_BITS


@kernel
def _search(
    starts: Ints,
    ads: NDArray[np.uint32],
    impacts: _Bytes,
    terms: Ints,
    weights: Floats,
    columns: _Bytes,
    common: Ints,
    common_weights: Floats,
    bounds: Floats,
    static: Floats,
    allowed: Mask,
    floor: np.float32,
    k: int,
    slack: float,
) -> tuple[Ints, Floats, bool]:
    """Ads and their scores, and whether the top k are among them. An empty `allowed` allows all.

    The threshold bets that the blocks read so far hold at most `slack` times their share of the top k, and
    so rises early. The bet is lost if fewer than k ads clear it in the end; with infinite slack it never is.
    """
    cursors, span = np.empty(len(terms), np.uint64), np.float32(1e-6)
    for t in range(len(terms)):
        cursors[t] = starts[terms[t]]
        span += abs(weights[t]) * np.float32(MAX_IMPACT)
    # What the columns from each one on can add at most. A negative weight adds at most nothing.
    rest = np.zeros(len(common) + 1, np.float32)
    for t in range(len(common)):
        span += abs(bounds[t])
    for t in range(len(common) - 1, -1, -1):
        rest[t] = rest[t + 1] + max(bounds[t], np.float32(0)) + span * np.float32(1e-6)  # for rounding

    # The threshold comes from a histogram of the scores so far. Its range matters only for speed.
    low = high = np.float32(0)
    for i in range(min(len(static), 256)):
        low, high = min(low, static[i]), max(high, static[i])
    scale = np.float32(_BINS) / (high - low + span)
    counts, least = np.zeros(_BINS, np.int64), np.full(_BINS, np.inf, np.float32)
    threshold, level, above = np.float32(-np.inf), 0, 0

    found, scores, size = np.empty(len(static), np.int64), np.empty(len(static), np.float32), 0
    sums, marks, flags = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.uint8), np.empty(_BLOCK, np.uint8)
    picked, eights, eager = np.empty(_BLOCK + 1, np.uint16), flags.view(np.uint64), 0
    for first in range(0, len(static), _BLOCK):
        last, own = min(first + _BLOCK, len(static)), static[first : first + _BLOCK]
        for i in range(_BLOCK):
            sums[i], marks[i], flags[i] = 0, 0, 0
        for t in range(len(terms)):
            at, end, weight = cursors[t], np.uint64(starts[terms[t] + 1]), weights[t]
            while at < end and ads[at] < last:
                i = ads[at] & (_BLOCK - 1)
                sums[i] += weight * np.float32(impacts[at])
                marks[i] = 1
                at += np.uint64(1)
            cursors[t] = at

        # The first `eager` columns are added whole: as few as leave few ads in the race. The threshold
        # rises, so now and then fewer are tried.
        if first % (4 * _BLOCK) == 0:
            eager = eager * 3 // 4
        added = 0
        while True:
            for t in range(added, eager):
                _add_column(columns[common[t], first:last], common_weights[t], sums, marks)
            count = _flag(sums, marks, own, allowed[first:last], rest[eager], floor, threshold, flags)
            if count * (len(common) - eager) <= _LOOKUPS:
                break
            added, eager = eager, eager + 1 + (len(common) - eager - 1) // 4
        if not count:
            continue
        count = 0
        for word in range(len(eights)):
            if eights[word]:
                for i in range(8 * word, 8 * word + 8):
                    picked[count] = i
                    count += flags[i]
        for t in range(eager, len(common)):
            column, weight = columns[common[t], first:last], common_weights[t]
            for j in range(count):
                sums[picked[j]] += weight * np.float32(column[picked[j]])
                marks[picked[j]] |= column[picked[j]]

        for j in range(count):
            place = picked[j]
            score = sums[place] + own[place]
            if marks[place] and sums[place] >= floor and score > threshold:
                found[size], scores[size] = first + place, score
                size += 1
                slot = int(min(max(np.float32(0), (score - low) * scale), np.float32(_BINS - 1)))
                counts[slot] += 1
                least[slot] = min(least[slot], score)
                above += slot >= level
        rank = min(k, slack * k * last / len(static) + k / 16 + 16)
        while above - counts[level] >= rank:
            above -= counts[level]
            level += 1
        if above >= rank:
            threshold = least[level]

    kept = 0
    for j in range(size):
        found[kept], scores[kept] = found[j], scores[j]
        kept += scores[j] >= threshold
    return found[:kept], scores[:kept], kept >= k or threshold == -np.inf


@kernel
def _add_column(column: _Bytes, weight: np.float32, sums: Floats, marks: _Bytes) -> None:
    for i in range(len(column)):  # apart, each loop takes the widest vectors that its type allows
        sums[i] += weight * np.float32(column[i])
    for i in range(len(column)):
        marks[i] |= column[i]


@kernel
def _flag(
    sums: Floats,
    marks: _Bytes,
    static: Floats,
    allowed: Mask,
    rest: np.float32,
    floor: np.float32,
    threshold: np.float32,
    flags: _Bytes,
) -> int:
    """Flags and counts the places in a block that could pass floor and threshold if `rest` were added."""
    unread, count = np.uint8(rest > 0), np.uint16(0)
    for i in range(len(static)):
        most = sums[i] + rest
        flags[i] = (most >= floor) & (most + static[i] > threshold) & ((marks[i] | unread) != 0)
    for i in range(len(allowed)):
        flags[i] &= allowed[i]
    for i in range(len(static)):
        count = np.uint16(count + flags[i])
    return int(count)
