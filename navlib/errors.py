"""The one exception that users catch."""


class NavlibError(Exception):
    """Bad input. The message names the file, the cause and the mend."""
