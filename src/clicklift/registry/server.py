"""Where the registry is: a folder holds its own, and a workspace on S3 needs an MLflow server."""

import os
from urllib.parse import urlsplit

from clicklift.errors import InputError
from clicklift.storage import Workspace, is_remote

MLFLOW_VARIABLE = "CLICKLIFT_MLFLOW_URI"


def server_of(workspace: Workspace) -> str | None:
    """The server's address, or None for a folder. MLflow's own variable for it is not read."""
    if not is_remote(str(workspace)):
        return None
    address = os.environ.get(MLFLOW_VARIABLE, "")
    if not address.startswith(("http://", "https://")):
        raise InputError(
            f"A workspace on S3 keeps its versions on an MLflow server. Set {MLFLOW_VARIABLE} to its "
            "address, such as http://mlflow:5000."
        )
    if "@" in urlsplit(address).netloc:  # MLflow repeats the address in its errors
        raise InputError(
            f"Take the credentials out of {MLFLOW_VARIABLE}. MLflow reads them from MLFLOW_TRACKING_USERNAME "
            "and MLFLOW_TRACKING_PASSWORD, or from MLFLOW_TRACKING_TOKEN."
        )
    return address
