"""Results as text, Markdown, LaTeX, HTML, JSON values and plots. No statistic is decided here.

A view turns a result into blocks, and a writer turns blocks into one format. The writers escape
users' text, so a view need not.
"""
