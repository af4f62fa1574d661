"""The workspace: immutable files and folders under relative paths, and numbered records.

Nothing stored holds the workspace's own location, so it can be moved.
"""

from clicklift.storage.records import Records, parse_stored
from clicklift.storage.workspace import Workspace, is_remote

__all__ = ["Records", "Workspace", "is_remote", "parse_stored"]
