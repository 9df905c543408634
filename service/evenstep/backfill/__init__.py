"""Input in many files or partitions, brought together by id with Dask. It runs no kernel.

    read a sample ─► settle the columns' roles (`settings`)
    each input partition ─► tables (`tables`) ─► a piece for each output partition (`pieces`) ─► Dask's shuffle
    each output partition's pieces ─► readings of whole series (`gather`)

Values stay as they were written until a series is whole, and are then read by the functions that read a request.
"""
