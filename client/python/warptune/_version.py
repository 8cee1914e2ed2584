"""The release. The build reads it from here, for the programs and the packages."""

__version__: str = "0.1.0"
