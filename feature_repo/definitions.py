"""What the `feast` CLI finds in this folder.

These are the views of the counter table in `data/table`, or without one those of a log that has every
standard column.
"""

from pathlib import Path

from clicklift.counters.definition import Definition
from clicklift.counters.settings import CounterSettings
from clicklift.counters.table import CounterTable
from clicklift.data.fields import Fields
from clicklift.feature_repo.views import TABLE, Views

_TABLE = Path(__file__).parent / TABLE
_STANDARD = Fields(
    context_text=("query",),
    context_ids=("user_id",),
    context_categorical=("site",),
    ad_ids=("ad_id", "campaign_id", "advertiser_id"),
    pair_numeric=("position",),
)
_DEFINITION = (
    CounterTable.load(_TABLE).definition if _TABLE.exists() else Definition.of(_STANDARD, CounterSettings())
)

# The CLI collects a module's attributes and does not look inside lists.
globals().update({f"object_{number}": each for number, each in enumerate(Views.of(_DEFINITION).objects)})
