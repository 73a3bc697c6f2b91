"""Parse a recipe's scripts, and follow them as far as a variant's values decide their branches."""
