"""Render conda recipes for every variant, read easyconfigs, and judge both. Nothing in them is run."""
