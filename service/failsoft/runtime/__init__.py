"""Loads and reloads a workspace, and handles requests from any transport."""
