"""One module a step: read artifacts, call the library, write artifacts. None imports KFP."""
