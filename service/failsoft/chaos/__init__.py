"""Injected faults, and the registry of the active ones."""
