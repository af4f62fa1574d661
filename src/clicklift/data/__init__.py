"""Click logs: reading, validating, partitioning and splitting them."""
