"""Compiles a fitted pipeline into a program that goes from typed columns to scores."""
