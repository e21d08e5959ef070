"""Benchmarks and fault drills. docs/performance.md gives the commands and their figures."""
