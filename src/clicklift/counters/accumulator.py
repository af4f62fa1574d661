"""One entity's counters while rows are added in time order."""

import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Floats, Ints, kernel
from clicklift.counters.layers import Counters
from clicklift.hashing import MISSING, mix
from clicklift.prefetch import AHEAD, prefetch

_Slots = NDArray[np.int32]
_EMPTY = -1
_END_OF_TIME = 1 << 62
_ROWS_PER_MOVE = 1 << 20


class Accumulator:
    """A hash table of the counters that are visible, and a queue of the steps that are not yet.

    A key's rows of one step are summed in float64 in their order, and reach its float32 counter once, when
    the step becomes visible. So no bit depends on how the rows are cut into calls.
    """

    def __init__(self, rates: Doubles, max_keys: int = _END_OF_TIME, every_step: bool = False) -> None:
        """With `every_step`, `add` and `finish` return each counter row that they make."""
        self._rates, self._max_keys, self._every_step = rates, max_keys, every_step
        self._visible = -_END_OF_TIME
        self._index = np.full(1, _EMPTY, np.int32)
        self._keys, self._steps = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._sums = np.zeros((0, 3 * len(rates)), np.float32)
        self._last_queued = np.zeros(0, np.int32)
        self._queue: Ints = np.zeros((0, 2), np.int64)  # slot, step
        self._queued: Doubles = np.zeros((0, 3))

    @property
    def counters(self) -> Counters:
        """A copy-free view of what is visible, one row a key, good until the next `add`."""
        return Counters(self._keys[: len(self._steps)], self._steps, self._sums)

    @property
    def room(self) -> int:
        """How many more keys fit. Keys are only dropped between calls of `add`, when a new step is visible.

        So a call with more rows than this must end where the visible step next changes.
        """
        return max(self._max_keys - len(self._steps), 0)

    def add(
        self, keys: Ints, steps: Ints, visible: Ints, amounts: Doubles, wanted: NDArray[np.bool_]
    ) -> Counters:
        """Counts row i's `amounts` (clicks, impressions, expected clicks) under its key in `steps[i]`.

        Returns the history that the wanted rows need: each one's counter as of step `visible[i]`.
        """
        if len(self._steps) > self._max_keys and visible[0] > self._visible:
            self._drop_lightest()
        slots, self._visible = self._slots(keys), visible[-1]
        waiting, room = len(self._queue), len(self._queue) + len(keys)
        queue, queued = np.empty((room, 2), np.int64), np.empty((room, 3))
        queue[:waiting], queued[:waiting] = self._queue, self._queued
        history = Counters(
            np.empty(room, np.int64),
            np.empty(room, np.int64),
            np.empty((room, self._sums.shape[1]), np.float32),
        )
        head, tail, written = _fold(
            slots, steps, visible, amounts, wanted, self._every_step, self._rates,
            self._keys, self._steps, self._sums, self._last_queued, queue, queued, waiting, *history,
        )  # fmt: skip
        self._queue, self._queued = queue[head:tail].copy(), queued[head:tail].copy()
        return Counters(history.keys[:written], history.steps[:written], history.sums[:written])

    def finish(self) -> Counters:
        """Makes every step visible."""
        end = np.array([_END_OF_TIME])
        return self.add(np.array([MISSING]), end, end, np.zeros((1, 3)), np.zeros(1, np.bool_))

    def _slots(self, keys: Ints) -> _Slots:
        """The row of each key, with zeros in new ones. `resize` grows an array with no second copy."""
        count = len(self._steps)
        most = count + len(keys)
        if most > len(self._keys):
            self._keys.resize(most, refcheck=False)
        if 3 * most > 2 * len(self._index):
            self._reindex(1 << (3 * most // 2).bit_length())
        slots, count = _assign(self._index, self._keys, count, keys)
        self._resize(count)
        return slots

    def _drop_lightest(self) -> None:
        """Frees a quarter of the room, by impressions at the longest half-life. Queued keys stay."""
        with np.errstate(divide="ignore"):
            weights = np.log2(self._sums[:, 2 * len(self._rates) - 1]) + self._steps * self._rates[-1]
        weights[self._queue[:, 0]] = np.inf
        dropped = len(weights) - self._max_keys * 3 // 4
        kept = np.flatnonzero(
            (weights > np.partition(weights, dropped - 1)[dropped - 1]) | (weights == np.inf)
        )
        for start in range(0, len(kept), _ROWS_PER_MOVE):
            part = kept[start : start + _ROWS_PER_MOVE]
            for array in (self._keys, self._steps, self._sums):
                array[start : start + len(part)] = array[part]
        self._queue[:, 0] = np.searchsorted(kept, self._queue[:, 0])
        self._resize(len(kept))
        self._reindex(len(self._index))

    def _reindex(self, size: int) -> None:
        self._index = np.full(size, _EMPTY, np.int32)
        _assign(self._index, self._keys, 0, self._keys[: len(self._steps)])

    def _resize(self, count: int) -> None:
        for array in (self._steps, self._sums, self._last_queued):
            array.resize((count, *array.shape[1:]), refcheck=False)


@kernel
def _assign(index: _Slots, known: Ints, count: int, keys: Ints) -> tuple[_Slots, int]:
    """Numbers keys in order of first appearance, by linear probing. Returns the new count too."""
    slots = np.empty(len(keys), np.int32)
    mask = len(index) - 1
    for i in range(len(keys)):
        key = keys[i]
        prefetch(index, np.int64(mix(np.uint64(keys[min(i + 2 * AHEAD, len(keys) - 1)]))) & mask)
        prefetch(known, index[np.int64(mix(np.uint64(keys[min(i + AHEAD, len(keys) - 1)]))) & mask])
        if key == MISSING:
            slots[i] = _EMPTY
            continue
        probe = np.int64(mix(np.uint64(key))) & mask
        while index[probe] != _EMPTY and known[index[probe]] != key:
            probe = (probe + 1) & mask
        if index[probe] == _EMPTY:
            index[probe], known[count] = count, key
            count += 1
        slots[i] = index[probe]
    return slots, count


@kernel
def _fold(
    slots: _Slots,
    own: Ints,
    visible: Ints,
    amounts: Doubles,
    wanted: NDArray[np.bool_],
    every_step: bool,
    rates: Doubles,
    keys: Ints,
    steps: Ints,
    sums: Floats,
    last_queued: _Slots,
    queue: Ints,
    queued: Doubles,
    waiting: int,
    out_keys: Ints,
    out_steps: Ints,
    out_sums: Floats,
) -> tuple[int, int, int]:
    """Returns the part of the queue that still waits, and the number of history rows."""
    spans, head, tail = len(rates), 0, waiting
    written = np.int64(0)  # a literal would compile `_copy_row` twice
    in_history = np.zeros(len(steps), np.bool_)
    for entry in range(tail):
        last_queued[queue[entry, 0]] = entry
    for i in range(len(slots)):
        while head < tail and queue[head, 1] <= visible[i]:
            slot, step, coming = queue[head, 0], queue[head, 1], queue[min(head + AHEAD, tail - 1), 0]
            prefetch(steps, coming)
            prefetch(sums, coming * 3 * spans)
            age = max(step - steps[slot], 0) if steps[slot] else 0  # most keys are new
            for span in range(spans):
                decay = np.exp2(-age * rates[span]) if age else 1.0
                for kind in range(3):
                    column = kind * spans + span
                    sums[slot, column] = sums[slot, column] * decay + queued[head, kind]
            steps[slot], in_history[slot] = step, False
            head += 1
            if every_step:
                written = _copy_row(keys, steps, sums, slot, out_keys, out_steps, out_sums, written)
        slot = np.int64(slots[i])
        prefetch(last_queued, slots[min(i + AHEAD, len(slots) - 1)])
        if slot == _EMPTY:
            continue
        if wanted[i] and not in_history[slot] and sums[slot, spans] > 0:
            in_history[slot] = True
            written = _copy_row(keys, steps, sums, slot, out_keys, out_steps, out_sums, written)
        if amounts[i, 1] <= 0 and amounts[i, 2] == 0:
            continue
        entry = last_queued[slot]  # stale ones fail the test below, so they need no clearing
        if entry >= tail or queue[entry, 0] != slot or queue[entry, 1] != own[i]:
            entry = last_queued[slot] = tail
            queue[entry, 0], queue[entry, 1] = slot, own[i]
            queued[entry, 0] = queued[entry, 1] = queued[entry, 2] = 0.0
            tail += 1
        for kind in range(3):
            queued[entry, kind] += amounts[i, kind]
    return head, tail, int(written)


@kernel
def _copy_row(
    keys: Ints,
    steps: Ints,
    sums: Floats,
    row: np.int64,
    to_keys: Ints,
    to_steps: Ints,
    to_sums: Floats,
    to: np.int64,
) -> np.int64:
    to_keys[to], to_steps[to] = keys[row], steps[row]
    for column in range(sums.shape[1]):
        to_sums[to, column] = sums[row, column]
    return to + 1
