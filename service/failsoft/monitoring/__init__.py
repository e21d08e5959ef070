"""Saves the counters, and reports them as empties, log lines, metrics and health."""
