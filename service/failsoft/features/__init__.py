"""Resolves ids to feature values, with a fallback for empty lookups. It knows no model."""
