"""The exceptions and warnings that users catch. Each message names the cause and the mend."""


class NavlibError(Exception):
    """Every error that a user can cause. Its message names the bad value, the cause and the mend.

    A bad argument raises this class itself. A parameter's name stands in backticks.

    Example:
        >>> try:
        ...     navlib.Organ.load("absent.organ")
        ... except navlib.NavlibError as error:
        ...     type(error).__name__
        'FileError'
    """


class FileError(NavlibError):
    """A file is missing, damaged, of an unknown kind, or cannot be written."""


class VersionError(FileError):
    """A file was written by a newer navlib."""


class MissingExtraError(NavlibError):
    """An optional dependency is not installed. The message has the command that installs it."""


class FrameWarning(UserWarning):
    """A liver is mirrored, or lies half a turn from its stated frame. It is prepared as it is."""


class UntrustedError(NavlibError):
    """The call needs a trusted registration, and this one is not."""
