"""Messages give advice in Python's words, such as missing="indicate". Here that becomes a flag."""

import ast
import re
import shlex
from collections.abc import Collection

_SCALAR = r'"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|True|False|None'
_LIST = rf"\[(?:{_SCALAR})(?:, (?:{_SCALAR}))*\]"
# Users' own text stands in single quotes or backticks, and is passed over.
_ADVICE = re.compile(
    rf"(?<!\w)'[^']*'(?!\w)|`[^`]*`|(?<![^ (])(?P<name>[a-z_\d]+)=(?P<value>{_LIST}|{_SCALAR})?"
)


def as_flags(text: str, flags: Collection[str]) -> str:
    def spelled(match: re.Match[str]) -> str:
        flag = f"--{match['name']}".replace("_", "-")
        negated = f"--no{flag[1:]}"
        if match["value"] == "False" and negated in flags:
            return negated
        if flag not in flags:
            return match[0]
        try:
            value = ast.literal_eval(match["value"] or "True")
        except (ValueError, SyntaxError):
            return match[0]
        if value is True:
            return flag
        values = value if isinstance(value, list) else ["none" if value is None else value]
        if not all(isinstance(one, str) for one in values):
            values = [",".join("" if one is None else str(one) for one in values)]
        return " ".join(f"{flag}{'=' if v[:1] == '-' else ' '}{shlex.quote(v)}" for v in values)

    return _ADVICE.sub(spelled, text)
