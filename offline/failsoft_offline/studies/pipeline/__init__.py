"""`failsoft study pipeline`: check whether leakage or tuning inflates a pipeline's score."""
