"""Reads any Feast repo's registry and offline store."""
