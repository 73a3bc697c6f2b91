"""Print each GPU's compute capability, or `missing`, or `error N` with the driver's code.

This runs as a process of its own: once a process has started CUDA, the children that it forks cannot use it.
"""

import ctypes
import sys

_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_NO_DEVICE = 100


class _DriverError(Exception):
    pass


def _check(status: int) -> None:
    if status:
        raise _DriverError(status)


def _capabilities(driver: ctypes.CDLL) -> list[str]:
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    _check(driver.cuInit(0))
    _check(driver.cuDeviceGetCount(ctypes.byref(count)))
    if not count.value:
        raise _DriverError(_NO_DEVICE)
    found = []
    for ordinal in range(count.value):
        _check(driver.cuDeviceGet(ctypes.byref(device), ordinal))
        _check(driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device))
        _check(driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device))
        found.append(f"{major.value}.{minor.value}")
    return found


def _answer() -> str:
    try:
        return "\n".join(_capabilities(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")))
    except OSError:
        return "missing"
    except _DriverError as error:
        return f"error {error}"


if __name__ == "__main__":
    print(_answer())
