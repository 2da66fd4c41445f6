"""Searching for a model's terms, and saying how good the chosen model really is."""
