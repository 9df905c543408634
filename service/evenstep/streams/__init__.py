"""Streams: series whose history the service keeps, so that a sender posts only new readings."""
