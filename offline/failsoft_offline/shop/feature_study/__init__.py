"""`study features`: better features against a better model, on a shop's own months."""
