"""Checking a workspace's configuration, store, model and snapshot against each other."""
