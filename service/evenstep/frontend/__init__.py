"""A front end: routing, decoding, planning and encoding. It loads no Numba, CuPy or PyTorch.

Start reading at `pipeline_request.py`.
"""
