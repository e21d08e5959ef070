"""Sums of decision trees, in one form for all libraries, and the two kernels that run them."""
