"""Reads users' tables: CSV, workbooks, Parquet and JSON Lines."""
