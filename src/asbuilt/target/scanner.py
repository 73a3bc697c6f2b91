"""Split a target into tokens. Some spellings hold a hyphen, and some take their meaning from a neighbour."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from asbuilt.core.text import printable
from asbuilt.target.cpus import cpu_named
from asbuilt.target.errors import SpanError, TargetError, did_you_mean
from asbuilt.target.gpus import known_gpus
from asbuilt.target.model import Target
from asbuilt.target.spellings import SpellingError, cmake_architecture, meaning_of, vocabulary
from asbuilt.target.tables import table

HOST = "host"

# The minus that ends `gfx90a:xnack-` is no separator.
_WORD = re.compile(r"(?::(?:xnack|sramecc)-(?!\w)|[^-\s;,])+", re.IGNORECASE)
_MOST_WORDS = 4  # RTX 4070 Ti Super
_TAKES_A_VERSION = ("cuda", "rocm", "glibc", "macos", "driver")


@dataclass(frozen=True)
class Token:
    """`meaning` is empty for `host`, and for a Halide feature that is passed over."""

    text: str
    meaning: Target
    start: int = 0
    end: int = 0


class UnknownWordError(SpanError):
    """A word has the shape of no token."""


def scan(text: str, names: Mapping[str, str] | None = None, within: tuple[str, ...] = ()) -> list[Token]:
    """The tokens of a target, with names expanded. `within` lists the names that are being expanded."""
    return list(_Scanner(text, names or {}, within).tokens())


def has_meaning(text: str) -> bool:
    """A configured name may be a CPU's, as a cluster's often are, and then hides it."""
    try:
        tokens = scan(text)
        return bool(tokens) and not any(token.meaning.cpu for token in tokens)
    except SpanError:
        return False


class _Scanner:
    def __init__(self, text: str, names: Mapping[str, str], within: tuple[str, ...]) -> None:
        self.text = text
        self.names = names
        self.within = within
        self.spans = [match.span() for match in _WORD.finditer(text)]
        self.words = [text[start:end].lower() for start, end in self.spans]

    def tokens(self) -> Iterator[Token]:
        self._check_separators()
        index = 0
        while index < len(self.words):
            tokens, count = self._longest_at(index)
            yield from tokens
            index += count

    def _gap_before(self, index: int) -> tuple[int, int]:
        start = self.spans[index - 1][1] if index else 0
        return start, self.spans[index][0] if index < len(self.spans) else len(self.text)

    def _separator_before(self, index: int) -> str:
        start, end = self._gap_before(index)
        return self.text[start:end].strip()

    def _check_separators(self) -> None:
        """A stray hyphen is usually an unset variable in `cuda-$ARCH`, and would loosen the target unnoticed."""
        for index in range(len(self.words) + 1):
            allowed = ("",) if index == 0 else ("", ";") if index == len(self.words) else ("", "-", ";", ",")
            if self._separator_before(index) not in allowed:
                raise SpanError("a token is missing", *self._gap_before(index))

    def _longest_at(self, index: int) -> tuple[list[Token], int]:
        start = self.spans[index][0]
        for last in reversed(range(index, len(self.words))[: self._reach()]):
            end = self.spans[last][1]
            typed = self.text[start:end]
            name = self._name_for(typed)
            if name is not None and not (name in self.within and cpu_named(name.lower())):
                return self._expand(name), last - index + 1
            try:
                meaning = meaning_of(typed.lower()) if last > index else self._single(index)
            except SpellingError as error:
                raise SpanError(str(error), start, end) from None
            if meaning is not None:
                return [Token(typed.lower(), meaning, start, end)], last - index + 1
        raise self._unknown(index)

    def _reach(self) -> int:
        return max([_MOST_WORDS, *(len(_WORD.findall(name)) for name in self.names)])

    def _name_for(self, typed: str) -> str | None:
        if typed in self.names:
            return typed
        return next((name for name in self.names if name.lower() == typed.lower()), None)

    def _expand(self, name: str) -> list[Token]:
        if name in self.within:
            raise TargetError(printable(f"the target '{name}' is defined by itself"))
        try:
            return scan(self.names[name], self.names, (*self.within, name))
        except SpanError as error:
            raise TargetError(f"in the target '{printable(name)}': {error.underlined(self.names[name])}") from None

    def _single(self, index: int) -> Target | None:
        word, halide = self.words[index], table("halide")
        self._check_detached_version(index)
        if word in halide["architectures"]:
            if "64" not in self.words:
                raise SpellingError(f"only 64-bit CPUs are covered; did you mean '{halide['architectures'][word]}'?")
            return Target(arch=halide["architectures"][word])
        if word == "64":
            return self._bit_width
        if re.fullmatch(r"[1-9][0-9]{1,2}[af]?", word) and self._in_list(index):
            return cmake_architecture(word)
        if word in halide["other_platforms"]:
            raise SpellingError(f"'{word}' is not covered: only 64-bit Linux, macOS and Windows are")
        if word == HOST or word in halide["features"] or re.fullmatch(r"tune_\w+|vector_bits_[0-9]+", word):
            return Target()
        return meaning_of(word)

    @cached_property
    def _bit_width(self) -> Target | None:
        """Halide's `64` goes with an architecture, and conda's with a system, where it means x86_64."""
        for word in self.words:
            if arch := table("halide")["architectures"].get(word):
                return Target(arch=arch)
        return Target(arch="x86_64") if {"linux", "osx", "macos", "win", "windows"} & set(self.words) else None

    def _in_list(self, index: int) -> bool:
        return ";" in (self._separator_before(index), self._separator_before(index + 1))

    def _check_detached_version(self, index: int) -> None:
        """In `cuda-12.0` the number could be the toolkit or the architecture."""
        word, following = self.words[index], "".join(self.words[index + 1 : index + 2])
        if word not in _TAKES_A_VERSION or following == "64" or not re.fullmatch(r"[0-9][0-9.]*", following):
            return
        if word == "cuda" and (not re.fullmatch(r"1[1-9](\.[0-9.]+)?", following) or self._starts_list(index + 1)):
            return
        reason = f"a version is joined to its name; did you mean '{word}{following}'?"
        raise SpanError(reason, self.spans[index][0], self.spans[index + 1][1])

    def _starts_list(self, index: int) -> bool:
        following = "".join(self.words[index + 1 : index + 2])
        return self._in_list(index) or bool(re.match(r"[0-9]+\.", following))

    def _unknown(self, index: int) -> UnknownWordError:
        word = self.words[index]
        if re.fullmatch(r"[3-9][0-9][af]?|1[0-9][0-9][af]?", word) and word != "64":
            advice = f"; did you mean 'sm{word}'?"
        elif f"rtx{word}" in known_gpus():
            advice = f"; did you mean 'rtx{word}'?"
        elif word == "gpu":
            advice = "; did you mean 'cuda' or 'rocm'?"
        else:
            advice = did_you_mean(word, [*self.names, HOST, *vocabulary(word), *table("halide")["features"]])
        return UnknownWordError(f"unknown token '{word}'{advice}", *self.spans[index])
