"""Reads Redis directly: one server, Sentinel or Cluster."""
