"""The Feast repository: views of the counters, the point-in-time join and the online store."""
