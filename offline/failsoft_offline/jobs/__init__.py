"""What the commands share: a lock, progress bars, a private Redis and `forget`'s steps."""
