"""The `monitor` section of the config."""

from datetime import timedelta

from pydantic import Field

from clicklift.settings import Duration, Settings


class TriggerSettings(Settings):
    enabled: bool = True
    windows: int = Field(3, ge=1)
    """Drift is sustained once this many windows of one unbroken alert have each shown it."""
    min_clicks: int = Field(500, ge=2)
    """The clicks since the drift that a run needs, half to learn from and half to be judged on."""
    new_rows: int | None = Field(1_000_000, ge=1)
    """This many served rows since the champion's, or since the last run, start one without drift."""
    cool_down: Duration = Field(timedelta(hours=6), ge=timedelta(0))
    max_rows: int = Field(20_000_000, ge=1)
    """A run gets the newest rows: this many, or as many as the champion had if that is more."""


class MonitorSettings(Settings):
    window: Duration = Field(timedelta(hours=1), gt=timedelta(0))
    """A window is at least this long, and goes on until it has `min_clicks`."""
    min_clicks: int = Field(100, ge=1)
    """Rows with fewer clicks than this, observed and expected alike, are not judged on their own."""
    min_shift: float = Field(0.1, gt=0)
    """An alert needs calibration above its baseline times 1 + this, or below its baseline divided by it."""
    false_alert_rate: float = Field(0.002, gt=0, lt=1)
    """The share of windows of steady traffic, or of steady logs, in which any slice may be significant."""
    slice_values: int = Field(12, ge=1, le=100)
    """How many of a column's largest values become slices. The rest are pooled."""
    fault_drop: float = Field(0.5, gt=0, le=1)
    """Losing more than this share of feedback, abruptly and everywhere, is a tracking fault. 1 is never."""
    trigger: TriggerSettings = TriggerSettings()
