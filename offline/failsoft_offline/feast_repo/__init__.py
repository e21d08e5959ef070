"""Reads any Feast repo's registry and stores."""
