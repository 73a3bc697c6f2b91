"""What a rule's regular expression must contain, so that most of a log never meets it."""

import re

_TOKEN = re.compile(
    r"\\(?:x..|u....|U........|N\{.*?\}|\d+|.)|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?P<\w+>|[\w :,=/-]+|.",
    re.DOTALL,
)
_SHORTEST_LITERAL = 4
_QUOTES = re.compile('[\u2018\u2019\u201c\u201d"`]')
_FLAGS = re.compile(r"\(\?[aiLmsux]+\)")


def plain_quotes(text: str) -> str:
    """Tools and locales differ in how they quote, so lines and patterns alike use `'` only."""
    return _QUOTES.sub("'", text)


def required_literal(pattern: str) -> bytes | None:
    """The longest run of plain characters that every match holds, in lower case."""
    if flags := _FLAGS.match(pattern):
        if "x" in flags[0]:
            return None
        pattern = pattern[flags.end() :]
    runs, depth = [""], 0
    for token in _TOKEN.findall(pattern):
        first = token[0]
        depth += (first == "(") - (first == ")")
        if first == "|" and not depth:
            return None
        if first in "?*{":
            runs[-1] = runs[-1][:-1]
        is_escape = first == "\\" and not token[1:2].isalnum() and token != "\\'"
        if not depth and token.isascii() and (is_escape or first not in "\\[](){.^$?*+'"):
            runs[-1] += token[1:] if is_escape else token
        else:
            runs.append("")
    longest = max(runs, key=len)
    return longest.lower().encode() if len(longest) >= _SHORTEST_LITERAL else None


def loosened(pattern: str) -> bytes:
    """A pattern for raw bytes, framing and all, that matches wherever `pattern` matches the bare line."""
    parts = []
    for token in _TOKEN.findall(pattern):
        if token.startswith("(?P<"):
            token = "("
        elif token in ("'", "\\'"):
            token = r"(?:['\"`]|\xe2\x80.)"
        elif token == "^":
            token = ""
        elif token == "$":
            token = r"[ \t]*[\r\n]"
        elif token.startswith("[^") and not token.endswith("-]"):
            token = token[:-1] + r"\n]"
        elif re.fullmatch(r"\{\d*,\d\d+\}", token):
            # Long counted repeats are slow to compile.
            token = "*"
        parts.append(token)
    return "".join(parts).encode()
