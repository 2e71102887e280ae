"""The exceptions. Each is also the built-in exception that Python code would expect."""


class Error(Exception):
    """The base of all of Flotilla's exceptions."""

    __module__ = "flotilla"


class UsageError(Error, ValueError):
    """An option or an argument cannot be used."""

    __module__ = "flotilla"


class DataError(Error, ValueError):
    """A row is bad, a file is damaged, or training on the data diverged."""

    __module__ = "flotilla"


class FileError(Error, OSError):
    """The operating system refused to read or write."""

    __module__ = "flotilla"


class OutOfMemoryError(Error, MemoryError):
    """The host or a GPU has no room."""

    __module__ = "flotilla"


class PeerLostError(Error):
    """A process of the job was lost or pre-empted. The same call may succeed, and resumes."""

    __module__ = "flotilla"
