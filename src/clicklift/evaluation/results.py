"""What an evaluation finds. It is stored as JSON, and a figure that is undefined is None."""

from typing import Literal

from pydantic import BaseModel

from clicklift.evaluation.bootstrap import Estimate

COSINE, SERVED, WHOLE = "cosine", "served", "whole"
"""Kinds of retrieval in the experiment, beside the learned variants."""

_DETECTABLE = 1.96 + 0.84  # standard errors: a gain of this size clears its 95% interval four times in five


class Size(BaseModel):
    rows: int
    hits: int
    clicked_hits: int
    clicks: int
    impressions: float

    @property
    def ctr(self) -> float | None:
        return self.clicks / self.impressions if self.impressions else None


class ReliabilityBin(BaseModel):
    predicted: float
    observed: Estimate


class Scores(BaseModel):
    """One model's metrics on some rows."""

    llp: Estimate | None
    log_loss: Estimate | None
    auc: Estimate | None
    in_hit_auc: Estimate | None
    calibration: Estimate | None
    calibration_error: float | None
    reliability: list[ReliabilityBin]


class Comparison(BaseModel):
    """Two models on the same rows."""

    size: Size
    new: Scores
    old: Scores
    gain: Estimate | None  # llp of the new less llp of the old
    delta_llp: Estimate | None  # the gain in percent of |llp of the old|
    identical: bool  # whether they predict the same, up to rounding


class Slice(BaseModel):
    """The candidate on the rows with one value of one column."""

    column: str
    value: str
    impressions: float
    clicks: int
    llp: Estimate | None  # over the slice's own mean CTR
    calibration: Estimate | None
    clusters: float  # how many equal, independent parts its clicks are worth
    gain: Estimate | None  # in llp over `Evaluation.slice_rival`, on the rows that count against it
    compared_clicks: int
    compared_clusters: float


class Recall(BaseModel):
    """The share of a sample of the holdout's clicks whose ad retrieval finds among the holdout's `ads`."""

    ads: int
    candidates: int
    clicked_rows: int
    candidate: Estimate | None
    champion: Estimate | None
    gain: Estimate | None


class SiteResult(BaseModel):
    site: str
    pages: int
    ctrs: dict[str, float]  # by kind of retrieval: the mean predicted CTR of its best ads

    def lift(self, kind: str) -> float | None:
        """Over cosine retrieval."""
        return self.ctrs[kind] / self.ctrs[COSINE] - 1 if self.ctrs[COSINE] else None

    def gap_closed(self, kind: str) -> float | None:
        """The share of the way from cosine retrieval to scoring the whole catalogue."""
        gap = self.ctrs[WHOLE] - self.ctrs[COSINE]
        return (self.ctrs[kind] - self.ctrs[COSINE]) / gap if abs(gap) > 1e-9 else None


class Experiment(BaseModel):
    ads: int
    ads_in_log: int
    candidates: int
    neighbours: bool  # whether retrieval as served has them
    sites: list[SiteResult]
    overall: SiteResult

    def sites_better(self, kind: str) -> int:
        """Than under cosine retrieval."""
        return sum(site.ctrs[kind] > site.ctrs[COSINE] + 1e-9 for site in self.sites)


class Evaluation(BaseModel):
    format: Literal[1] = 1
    size: Size
    resampled: Literal["users", "hits"]
    clusters: float
    candidate: Scores
    candidate_reads_text: bool
    champion: Comparison | None  # the candidate against the champion, on the fair rows
    text: Comparison | None  # the stack with text against the stack without
    logged: Comparison | None  # the candidate against the log's predicted_ctr, on the rows that have it
    slices: list[Slice]
    recall: Recall | None = None
    experiment: Experiment | None = None

    @property
    def llp(self) -> float | None:
        return _value(self.candidate.llp)

    @property
    def delta_llp(self) -> float | None:
        """Against the champion, in percent."""
        return _value(self.champion.delta_llp) if self.champion else None

    @property
    def text_lift(self) -> float | None:
        """In percent."""
        return _value(self.text.delta_llp) if self.text else None

    @property
    def detectable_gain(self) -> float | None:
        """The smallest gain in llp, over the champion or else a constant, that 4 in 5 such holdouts show."""
        gain = self.champion.gain if self.champion else self.candidate.llp
        return _DETECTABLE * gain.error if gain and not (self.champion and self.champion.identical) else None

    @property
    def detectable_delta_llp(self) -> float | None:
        """`detectable_gain` in percent of the champion's llp."""
        old = _value(self.champion.old.llp) if self.champion else None
        return 100 * self.detectable_gain / abs(old) if old and self.detectable_gain else None

    @property
    def slice_rival(self) -> str | None:
        """What slices are compared with, if anything."""
        if self.champion:
            return "the champion"
        return "the stack without text" if self.text and self.candidate_reads_text else None


def _value(estimate: Estimate | None) -> float | None:
    return estimate.value if estimate else None
