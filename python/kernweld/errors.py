"""kernweld's exceptions. Each is an `Error`, and also the built-in exception that fits its kind."""


class Error(Exception):
    """Any failure of kernweld's."""

    is_retryable = False


class InputError(Error, ValueError):
    """The arguments, or what a function does with them, are wrong."""


class UnsupportedError(Error, NotImplementedError):
    """The device lacks something, or the input is past a limit."""


class KernelError(UnsupportedError, TypeError):
    """A kernel has code that cannot be compiled. The message shows the line."""


class TraceError(UnsupportedError, TypeError):
    """A `jit` function does something that its graph cannot repeat."""


class UnavailableError(Error, RuntimeError):
    """There is no such device, or its driver or compiler is missing."""


class CompileError(Error, RuntimeError):
    """The device's own compiler failed."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, even after the pool was trimmed."""

    is_retryable = True


class TimedOutError(Error, TimeoutError):
    """A run took too long."""

    is_retryable = True


class DeviceError(Error, RuntimeError):
    """The driver refused a call."""


class DeviceLostError(DeviceError):
    """The device is of no more use."""


class NoResultError(Error, RuntimeError):
    """The run that was to write an array failed."""


class KernelWarning(UserWarning):
    """Something in a graph is allowed, and most likely a mistake."""
