"""Plain data: readings, time grids, options, and the packed batch that kernels work on."""
