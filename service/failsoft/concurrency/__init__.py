"""Threads and event loop tools that the other layers share."""
