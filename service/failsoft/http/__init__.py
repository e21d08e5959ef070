"""The HTTP interface: thin adapters around the service."""
