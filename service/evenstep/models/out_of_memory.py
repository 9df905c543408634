"""Which errors mean that an allocation failed. Any model may use any of these libraries; none is imported here."""

_CUDA_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation in the runtime API, CUDA_ERROR_OUT_OF_MEMORY in the driver's
_CUBLAS_STATUS_ALLOC_FAILED = 3

_CODES = {
    "torch.AcceleratorError": ("error_code", _CUDA_OUT_OF_MEMORY),
    "cupy_backends.cuda.api.runtime.CUDARuntimeError": ("status", _CUDA_OUT_OF_MEMORY),
    "cupy_backends.cuda.api.driver.CUDADriverError": ("status", _CUDA_OUT_OF_MEMORY),
    "cupy_backends.cuda.libs.cublas.CUBLASError": ("status", _CUBLAS_STATUS_ALLOC_FAILED),
}
"""For each type of error, the attribute that holds its code, and the code of a failed allocation."""

# PyTorch and ONNX Runtime have no type or code for the failures below. They raise one of their general types, with
# the C++ name of the allocator or of the status in the message. PyTorch's general type is RuntimeError, and so is
# ONNX Runtime's under `run_with_iobinding`. CuPy 14 does not wrap cuDNN.
_GENERAL_TYPES = {
    "builtins.RuntimeError",
    "onnxruntime.capi.onnxruntime_pybind11_state.Fail",
    "onnxruntime.capi.onnxruntime_pybind11_state.RuntimeException",
}
_IDENTIFIERS = (
    "DefaultCPUAllocator:",
    "BFCArena::AllocateRawInternal",
    "std::bad_alloc",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
)


def is_out_of_memory(error: BaseException) -> bool:
    name = f"{type(error).__module__}.{type(error).__name__}"
    if isinstance(error, MemoryError) or name == "torch.OutOfMemoryError":
        return True
    if name in _CODES:
        attribute, code = _CODES[name]
        return bool(getattr(error, attribute, None) == code)
    return name in _GENERAL_TYPES and any(identifier in str(error) for identifier in _IDENTIFIERS)
