"""Which rows go into which fold, and which are held out."""
