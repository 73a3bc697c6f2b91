"""Renderers. They take plain data, and treat every string in it as text that anyone may have written."""
