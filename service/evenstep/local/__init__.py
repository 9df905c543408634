"""Pipelines in the caller's own process."""
