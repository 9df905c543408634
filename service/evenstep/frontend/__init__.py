"""A front end: HTTP, decoding, validation and encoding. It imports no Numba, CuPy or PyTorch."""
