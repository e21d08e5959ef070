"""The live copy: the part of the snapshot that a running service keeps current."""
