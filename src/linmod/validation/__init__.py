"""The error on rows that a fit did not see."""
