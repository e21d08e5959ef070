"""Writing files atomically, checking their format versions, and reloading them."""
