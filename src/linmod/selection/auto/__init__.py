"""A small, readable model, made without being told how. docs/auto.md describes the method.

`inputs` draws a bounded sample of the rows. On some folds of it, `reference` fits a large model
from `features`; `forward` and `backward` imitate that with few `columns`; and `recipes` does so at
each size and on each of the `scales`, within the owner's `wishes`. `choosing` picks one, and
`assembling` writes it as an ordinary formula. `procedure` does all this once for each fold, and
once for the model.
"""
