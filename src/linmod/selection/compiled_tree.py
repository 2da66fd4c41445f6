"""The branch and bound, compiled. Numba loads only when this module does."""

import inspect
from typing import Any

from numba.extending import register_jitable

from linmod.linalg.compiling import Compiled
from linmod.selection import subset_tree

# No step makes an array, so none needs Numba's counting of references to them.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
}

for _name, _step in inspect.getmembers(subset_tree, inspect.isfunction):
    if _name.startswith("_"):
        register_jitable(forceinline=True, **_OPTIONS)(_step)

explore = Compiled(subset_tree.explore, **_OPTIONS)
