"""From options and readings to a result: what the service and `transform` share.

A `Pipeline` (config) and a request's options make a `Query`. With column names, a query has a `Layout`, whose
`Recipe` says which kernels run. With readings, it becomes a `Job`, which an `Engine` runs as pieces of `BatchSlice`.
"""
