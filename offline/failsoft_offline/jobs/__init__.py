"""What every command needs: a lock, progress bars and a private Redis."""
