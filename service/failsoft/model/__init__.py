"""A pipeline, what ships with it, and the fastest faithful way to run it."""
