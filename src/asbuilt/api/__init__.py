"""The library's functions, which join readers and rules."""
