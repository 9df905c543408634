"""Chronos-Bolt and Chronos-2, pretrained forecasters."""
