"""Results as text, Markdown, LaTeX, HTML, JSON values and plots. Nothing is computed here.

A view turns a result into blocks, and a writer turns blocks into one format. Users' text is
escaped in the writers alone, so no view can forget to.
"""
