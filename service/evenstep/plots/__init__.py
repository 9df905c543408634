"""Pictures of a pipeline's result, for `evenstep.plot` and `--plot`. They need matplotlib."""
