"""What runs after preprocessing. `model` is the interface, `specs` lists the kinds, and each has a file or a folder.

Front ends import every spec, so a spec imports PyTorch, ONNX Runtime or CuPy only inside the methods that need them.
"""
