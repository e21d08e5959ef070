"""How good scores are, and how sure we can be of a difference."""
