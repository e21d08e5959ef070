"""Ranking metrics, bootstrap intervals, sampling and reduced models."""
