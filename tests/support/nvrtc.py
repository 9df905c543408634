"""Compiling CUDA source, which needs no GPU."""


def compile_to_ptx(source, options, architecture):
    """Fails on any warning."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"evenstep.cu", 0, [], [])
    options = [option.encode() for option in (*options, f"--gpu-architecture={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.rstrip(b"\0").decode()) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, ""), log.decode()

    ptx = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx.decode()
