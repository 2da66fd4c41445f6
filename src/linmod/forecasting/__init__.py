"""From a model and the end of its series to later periods, and to the error of doing so."""
