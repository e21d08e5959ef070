"""Serving someone's own Feast repo and pipeline, neither of which is ever written to."""
