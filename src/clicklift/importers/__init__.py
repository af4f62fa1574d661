"""Public data sets, rewritten as logs with their configs."""
