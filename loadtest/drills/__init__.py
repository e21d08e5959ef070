"""The failures and extreme conditions that `drill`, `soak` and `overload` test."""
