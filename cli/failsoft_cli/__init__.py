"""The `failsoft` command: options and printing only."""
