"""One slice over time: its newest evidence, and the baseline that its steady past has taught."""

from datetime import datetime
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from clicklift.arrays import Doubles
from clicklift.monitoring.alerts import can_judge, chance, matters
from clicklift.monitoring.baseline import Baseline
from clicklift.monitoring.results import SliceResult, Status
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.tally import SUMS, Reading, reliability

# In clicks over their dispersion. The first shows a shift of twice `min_shift`, whose square it shrinks with.
_ENOUGH_AT_A_TENTH, _BASELINES_WORTH = 2_000, 10
_MOST_BLOCKS = 24

_Tally = Annotated[Any, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]


class Block(BaseModel):
    """The slice's rows in one window, or in as many as it took to have enough to judge."""

    start: datetime
    tally: _Tally
    suspect: bool = False  # it was evidence for an alert, so the baseline never learns from it


class Span(NamedTuple):
    """The newest blocks, from `start` on."""

    start: datetime
    reading: Reading
    tally: Doubles


class Track(BaseModel):
    prior: Baseline
    steady: Reading = Reading()
    blocks: list[Block] = []

    @property
    def baseline(self) -> Baseline:
        return self.prior.refined(self.steady.calibration(), self.steady.hits)

    def add(self, start: datetime, tally: Doubles, settings: MonitorSettings) -> None:
        """Takes a window's rows, and lets go of the oldest blocks that are no longer needed."""
        if self.blocks and not can_judge(Reading.of(self.blocks[-1].tally), settings):
            self.blocks[-1].tally = self.blocks[-1].tally + tally
        else:
            self.blocks.append(Block(start=start, tally=tally))
        enough, spans = _ENOUGH_AT_A_TENTH * (0.1 / settings.min_shift) ** 2, self._spans()
        needed = next(
            (
                count
                for count, (_, reading, _) in enumerate(spans, 1)
                if can_judge(reading, settings) and _worth(reading) >= enough
            ),
            _MOST_BLOCKS,
        )
        for block in self.blocks[:-needed]:
            # A baseline that went on learning would follow a slow drift.
            if not block.suspect and _worth(self.steady) < _BASELINES_WORTH * enough:
                self.steady = Reading.of(block.tally[:SUMS] + self.steady)
        del self.blocks[:-needed]

    def newest(self, settings: MonitorSettings) -> Span | None:
        """The shortest span that can be judged."""
        return next((span for span in self._spans() if can_judge(span.reading, settings)), None)

    def judge(
        self, column: str | None, value: str | None, level: float, settings: MonitorSettings
    ) -> SliceResult:
        """Tests every span, so that a large shift shows at once and a small one when enough has built up.

        An alert is about the span that is least likely by chance, whose start is therefore the shift's.
        """
        baseline, spans = self.baseline, self._spans()
        judged = [span for span in spans if can_judge(span.reading, settings)]
        large = [span for span in judged if matters(span.reading, baseline, settings)]
        worst = min(large, key=lambda span: chance(span.reading, baseline), default=None)
        status: Status = "ok" if judged else "not_enough_data"
        span = spans[-1]
        if worst and chance(worst.reading, baseline) < level / len(judged):
            status, span = "alert", worst
            for block in self.blocks:
                block.suspect |= block.start >= span.start
        return SliceResult(
            column=column,
            value=value,
            status=status,
            since=span.start,
            p_value=chance(span.reading, baseline),
            baseline=baseline.calibration,
            sums=span.reading,
            reliability=np.column_stack(reliability(span.tally)).tolist(),
        )

    def _spans(self) -> list[Span]:
        """Shortest first."""
        blocks = self.blocks[::-1]
        tallies = np.cumsum([block.tally for block in blocks], axis=0)
        return [
            Span(block.start, Reading.of(sums), sums) for block, sums in zip(blocks, tallies, strict=True)
        ]


def _worth(reading: Reading) -> float:
    return max(reading.clicks, reading.expected) / reading.dispersion
