"""What `doctor --probe` profiles: one empty kernel, through the driver alone. Run as a script."""

import ctypes
import os
import sys
import time

_PTX = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nsysup_probe() { ret; }\n"


def launch() -> bool:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    return not (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuModuleLoadData(ctypes.byref(module), _PTX)
        or cuda.cuModuleGetFunction(ctypes.byref(function), module, b"nsysup_probe")
        or cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        or cuda.cuCtxSynchronize()
    )


if __name__ == "__main__":
    if launch():
        os.write(1, f"{sys.argv[1]}\n".encode())
    time.sleep(0.2)  # Something for the OS runtime trace to record.
