"""Runs a packed job on a device. The worker and `transform` both call this."""
