"""The BentoML service and its request types."""
