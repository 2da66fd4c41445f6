"""The choices that an option has, and its default. Signatures, flags and help all read these."""

from typing import Final, Literal

SelectionMethod = Literal[
    "backward", "forward", "stepwise", "best", "lasso", "ridge", "elastic_net"
]
Criterion = Literal["p", "aic", "bic", "adjr2"]
Rule = Literal[Criterion, "1se"]  # what a selection goes by; the last is for a penalty
StandardErrors = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
Missing = Literal["drop", "indicate"]
IntervalKind = Literal["prediction", "confidence"]
Adjustment = Literal["tukey", "dunnett", "holm", "bonferroni", "none"]
Beneath = Literal["se", "t", "p", "interval", "none"]

METHOD: Final = "backward"
SE: Final = "classical"
ENTER: Final = 0.05
REMOVE: Final = 0.10
L1_RATIO: Final = 0.5  # of the method elastic_net
FOLDS: Final = 10
AUTO_FOLDS: Final = 5
AUTO_LUMP: Final = 3  # the effect of a rarer level would all but give its rows away
SEED: Final = 0
ALPHA: Final = 0.05
MAX_RELATIVE_RMSE: Final = 0.4
LEVEL: Final = 0.95
BENEATH: Final = "se"
STARS: Final = (0.05, 0.01, 0.001)
