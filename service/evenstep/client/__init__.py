"""Pipelines on a service, from Python. Nothing here imports the kernels.

The logic does no I/O. Each `Operation` is a generator that yields a request to send or seconds to wait, and receives
the response. Only `clients.py` uses the network, once for threads and once for asyncio.
"""
