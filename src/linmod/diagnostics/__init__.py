"""Whether a model can be trusted: one check a file, each with its statistic and its finding."""
