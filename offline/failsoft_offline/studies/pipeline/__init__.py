"""`study pipeline`: how far a pipeline's score can be trusted, and what breaks it."""
