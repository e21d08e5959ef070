"""A workspace's paths, settings and forgotten ids."""
