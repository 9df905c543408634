"""From a config, a request's options and its readings to a packed job. Nothing here runs a kernel.

A `Pipeline` and a request's options make a `Query`. With column names, a query has a `Layout`, whose `Recipe` says
which kernels run. With readings it becomes a `Job`, and a `Packing` says how that lies in memory.
"""
