"""The faults of a drill, and the answers that each must give."""
