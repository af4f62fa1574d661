"""clicklift turns an ad click log into a served, monitored click-through-rate model."""

import os

# The libraries read these when they are imported, so they are set before any other module of ours runs.
os.environ.update(
    BENTOML_DO_NOT_TRACK="true",
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
)
