"""The `monitor` section of the config."""

from pydantic import Field

from clicklift.settings import Settings


class MonitorSettings(Settings):
    min_shift: float = Field(0.1, gt=0)
    """An alert needs calibration above its baseline times 1 + this, or below its baseline divided by it."""
    false_alert_rate: float = Field(0.005, gt=0, lt=1)
    """The share of checks of steady traffic in which any slice may be significant by chance."""
    min_clicks: int = Field(100, ge=1)
    """Rows with fewer clicks than this, observed and expected alike, are not judged."""
    slice_values: int = Field(8, ge=1, le=100)
    """How many of a column's largest values are slices, beside the baseline's. The rest are pooled."""
