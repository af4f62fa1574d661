"""The `gate` section of the config."""

from pydantic import Field

from clicklift.settings import Settings


class GateSettings(Settings):
    min_delta_llp: float = 0
    """In percent. The lower end of Δllp's 95% interval against the champion has to be above it."""
    calibration_tolerance: float = Field(0.1, gt=0, lt=1)
    """Expected over observed clicks may not be significantly further than this from 1."""
    slice_tolerance: float = Field(0.02, ge=0)
    """The llp that a slice may lose. Predicting a fifth too many clicks costs about 0.02."""
    retrieval_tolerance: float = Field(0.02, ge=0, le=1)
    """The share of the holdout's clicked ads that retrieval may find fewer than the champion's."""
    min_clicks: int = Field(100, ge=1)
    """With fewer clicks to judge on, the candidate is rejected."""
    min_slice_clicks: int = Field(30, ge=1)
    """A slice with fewer clicks is shown but not judged."""
    slice_values: int = Field(8, ge=1, le=100)
    """How many of a column's largest values are slices of their own. The rest are pooled."""
