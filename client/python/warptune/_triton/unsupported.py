class UnsupportedError(Exception):
    """The server cannot launch this kernel."""
