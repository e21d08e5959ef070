"""A shop's way from order lines to features, a model and a filled store."""
