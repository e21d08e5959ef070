"""The online service: reads a Feast store, falls back when it fails, and scores."""
