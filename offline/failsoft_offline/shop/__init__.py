"""The shop application: turns order lines into features, a model and a filled store."""
