"""Everything that happens before a request: orders, features, training and experiments."""
