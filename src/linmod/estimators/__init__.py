"""A problem goes into an estimator, and a model comes out.

`problem.py`, `estimator.py` and `model.py` say what each of those is.
"""
