"""Hold native ML builds to one explicit target, with no GPU."""

__version__ = "0.1.0"
