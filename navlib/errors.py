"""The exceptions that users catch. Each message names the cause and the mend."""


class NavlibError(Exception):
    """Every error that a user can cause. A bad argument raises this class itself."""


class FileError(NavlibError):
    """A file is missing, damaged, of an unknown kind, or cannot be written."""


class VersionError(FileError):
    """A file was written by a newer navlib."""


class MissingExtraError(NavlibError):
    """An optional dependency is not installed. The message has the command that installs it."""


class UntrustedError(NavlibError):
    """The call needs a trusted registration, and this one is not."""
