"""Serves a user's own Feast repo and pipeline, and never writes to them."""
