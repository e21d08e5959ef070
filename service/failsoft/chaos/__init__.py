"""Injected faults, and the registry of those in force."""
