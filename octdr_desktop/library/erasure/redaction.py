"""Redacts a patient's name, id and birth date in paths and free text."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import date
from functools import cache
from itertools import permutations

from octdr_desktop.domain import Identity
from octdr_desktop.library.identity import NAME_TITLES, normalize_patient_id

REDACTED = "[erased]"
_MIN_SUBSTRING_LENGTH = 4
"""A shorter Latin name, such as Li, is matched only as a whole word."""
_MIN_PAIR_LENGTH = 6
"""For a pair of words from a longer name; shorter pairs are particles such as `de la`."""
_MIN_PATH_ID_LENGTH, _MIN_TEXT_ID_LENGTH = 3, 5
"""A shorter id cannot be distinguished from other numbers."""
_UNDECOMPOSED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "'": "", "’": ""})  # noqa: RUF001
_SEPARATOR = r"[\W_]"
_ASCII_BYTES = bytes(range(128))
_NON_ASCII_PATTERN = re.compile(r"[^\x00-\x7f]")


class Redactor:
    """Matching ignores case, accents and apostrophes, and treats `ue` as `ü`."""

    def __init__(self, identities: Collection[Identity]) -> None:
        names = [_split_name(identity.name or "") for identity in identities]
        ids = {normalize_patient_id(identity.patient_id or "") for identity in identities}
        birth_dates = {identity.birth_date for identity in identities if identity.birth_date}
        full_names = [pattern for words in names for pattern in _get_full_name_patterns(words)]
        self._text_pattern = _compile_patterns(
            full_names, (_get_id_pattern(text) for text in ids if len(text) >= _MIN_TEXT_ID_LENGTH)
        )
        self._path_pattern = _compile_patterns(
            full_names,
            (_get_word_pattern(word) for words in names for word in words),
            (_get_id_pattern(text) for text in ids if len(text) >= _MIN_PATH_ID_LENGTH),
            map(_get_date_pattern, birth_dates),
        )
        # Every match contains one of these terms. Each starts with a literal, which `re` finds quickly.
        terms = {
            *(_get_word_end_pattern(word) for words in names for word in words),
            *(re.escape(_fold_text(text)) for text in ids if len(text) >= _MIN_PATH_ID_LENGTH),
            *(str(birth_date.year) for birth_date in birth_dates),
        }
        self._term_patterns = list(map(re.compile, terms))

    def may_match(self, text: str) -> bool:
        """Return False only if no method would redact `text` or any of its lines. It is fast on long text."""
        folded_text = _fold_text(text)
        return any(pattern.search(folded_text) for pattern in self._term_patterns)

    def redact_path(self, path: str) -> str:
        """Replace every word of a name, every id and the birth date."""
        return _replace_matches(self._path_pattern, path)

    def redact_text(self, text: str) -> str:
        """Replace full names and long ids only, since one word of a name may be a clinical term."""
        return _replace_matches(self._text_pattern, text)

    def redact_message(self, message: str) -> str:
        """Apply `redact_text`, and also `redact_path` to each word that looks like a path or a file name."""
        return self.redact_text(re.sub(r"\S*[/\\_.]\S+", lambda path: self.redact_path(path[0]), message))


@cache
def _fold_character(character: str) -> str:
    letters = unicodedata.normalize("NFKD", character).casefold().translate(_UNDECOMPOSED_LETTERS)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _fold_text(text: str) -> str:
    """Apply `_fold_character` to each character."""
    if text.isascii():
        return text.lower().replace("'", "")
    # `bytes.lower` changes only ASCII letters.
    content = text.encode(errors="surrogatepass").lower().replace(b"'", b"")
    other_characters = set(content.translate(None, _ASCII_BYTES).decode(errors="surrogatepass"))
    text = content.decode(errors="surrogatepass")
    if all(_fold_character(character) == character for character in other_characters):
        return text
    return _NON_ASCII_PATTERN.sub(lambda match: _fold_character(match[0]), text)


def _split_name(name: str) -> list[str]:
    """Return the folded words, without titles and initials. `O'Neil` gives `oneil` and `neil`."""
    spellings = (name, re.sub("['’]", " ", name))
    words = (word for text in spellings for word in re.split(r"[\s,.^=()_-]+", _fold_text(text)))
    return [word for word in dict.fromkeys(words) if word not in NAME_TITLES and len(word.encode()) > 1]


def _escape_word(word: str) -> str:
    return re.sub("([aou])e?", r"\1e?", re.escape(word))


def _add_letter_boundaries(pattern: str) -> str:
    return f"(?<![a-z]){pattern}(?![a-z])"


def _is_short_word(word: str) -> bool:
    return word.isascii() and len(word) < _MIN_SUBSTRING_LENGTH


def _get_word_pattern(word: str) -> str:
    return _add_letter_boundaries(_escape_word(word)) if _is_short_word(word) else _escape_word(word)


def _get_word_end_pattern(word: str) -> str:
    """Match wherever `word` does alone, or as the last word of a full name."""
    return _escape_word(word) + ("(?![a-z])" if _is_short_word(word) else "")


def _get_full_name_patterns(words: list[str]) -> list[str]:
    """Return a pattern for each ordered pair of `words`, or for the only word."""
    groups = [
        group
        for group in permutations(words, min(len(words), 2))
        if group and (len(words) <= 2 or len("".join(group)) >= _MIN_PAIR_LENGTH)
    ]
    return [_add_letter_boundaries(f"{_SEPARATOR}{{0,3}}".join(map(_escape_word, group))) for group in groups]


def _get_id_pattern(patient_id: str) -> str:
    return rf"(?<!\d)0*{re.escape(_fold_text(patient_id))}(?!\d)"


def _get_date_pattern(birth_date: date) -> str:
    year, month, day = str(birth_date.year), f"0?{birth_date.month}", f"0?{birth_date.day}"
    orders = ((year, month, day), (day, month, year), (month, day, year))
    return rf"(?<!\d)(?:{'|'.join(f'{_SEPARATOR}?'.join(order) for order in orders)})(?!\d)"


def _compile_patterns(*pattern_groups: Iterable[str]) -> re.Pattern[str]:
    """Join the patterns longest first, so that a prefix does not match in place of a longer word."""
    patterns = sorted({pattern for group in pattern_groups for pattern in group}, key=len, reverse=True)
    return re.compile("|".join(patterns) or "(?!)")


def _replace_matches(pattern: re.Pattern[str], text: str) -> str:
    if not (matches := list(pattern.finditer(_fold_text(text)))):
        return text
    text_indices = [index for index, character in enumerate(text) for _ in _fold_character(character)]
    for match in reversed(matches):
        text = text[: text_indices[match.start()]] + REDACTED + text[text_indices[match.end() - 1] + 1 :]
    return text
