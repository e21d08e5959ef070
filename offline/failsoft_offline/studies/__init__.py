"""What a shop's features are worth, and what a pipeline's score may claim."""
