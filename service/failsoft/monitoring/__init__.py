"""One tally, and what it feeds: the empties, the log and the metrics."""
