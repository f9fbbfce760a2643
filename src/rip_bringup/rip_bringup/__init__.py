"""Launch files, the composed process, set-up, the live page and the command line."""

__version__ = "0.1.0"
