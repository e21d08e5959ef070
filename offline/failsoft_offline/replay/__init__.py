"""`replay`: what each kind of failure costs a model, and which policy to run."""
