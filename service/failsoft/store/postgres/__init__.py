"""Reads and lists Postgres directly. It needs psycopg, so it is imported only when used."""
