"""Matching column names to labels, after one shared prefix and suffix are removed."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from nbshake._data.encoding import normalize_key
from nbshake._validation import LIMITS

_PROBE_LABEL_COUNT = 12  # the longest labels, whose occurrences propose the affixes


@dataclass(frozen=True)
class LabelMatch:
    prefix: str
    suffix: str
    columns: list[Hashable | None]  # per label; None where no column has its name
    extra_columns: list[Hashable]  # with the same affixes, and named after no label

    @property
    def match_count(self) -> int:
        return sum(column is not None for column in self.columns)


def match_labels(columns: Sequence[Hashable], labels: Sequence[str], *, is_strict: bool = False) -> list[LabelMatch]:
    """Return the matches that cover the most labels. Unless `is_strict`, spelling variants are tried in turn."""
    best: list[LabelMatch] = []
    for column_keys, label_keys in _generate_spellings([normalize_key(name) for name in columns], list(labels)):
        if len(set(label_keys)) == len(labels) and len(set(column_keys)) == len(columns):
            matches = _match_keys(dict(zip(column_keys, columns, strict=True)), label_keys)
            if matches and (not best or matches[0].match_count > best[0].match_count):
                best = matches
        if is_strict or (best and best[0].match_count == len(labels)):
            break
    return best


def _generate_spellings(column_keys: list[str], label_keys: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the names as written, then ignoring case and punctuation, then without the labels' own shared prefix."""
    yield column_keys, label_keys
    column_keys, label_keys = (
        [re.sub(r"[\W_]+", "_", key.casefold()) for key in keys] for keys in (column_keys, label_keys)
    )
    yield column_keys, label_keys
    shared = re.sub(r"\d+$", "", find_common_prefix(label_keys))
    stems = [key.removeprefix(shared) for key in label_keys]
    if shared and all(stems) and (shared.endswith("_") or all(map(str.isdigit, stems))):
        yield column_keys, stems


def find_common_prefix(texts: Sequence[str]) -> str:
    shared = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    return "".join(characters[0] for characters in shared)


def _is_token_boundary(left: str, right: str) -> bool:
    before, after = left[-1:], right[:1]
    is_same_word = before.isalpha() and after.isalpha() and not (before.islower() and after.isupper())
    return not is_same_word and not (before.isdigit() and after.isdigit())


def _match_keys(column_by_key: dict[str, Hashable], labels: list[str]) -> list[LabelMatch]:
    affixes: Counter[tuple[str, str]] = Counter()
    for label in sorted(labels, key=len)[-_PROBE_LABEL_COUNT:]:
        for key in column_by_key:
            prefix, middle, suffix = key.rpartition(label) if key.endswith(label) else key.partition(label)
            is_inside_number = middle.isdigit() and (prefix[-1:].isdigit() or suffix[:1].isdigit())
            if middle and not is_inside_number:  # class_11 is not "class_1" and the label 1
                affixes[prefix, suffix] += 1
    matches = []
    for (prefix, suffix), _ in affixes.most_common(min(LIMITS["models"], 200_000 // len(labels) + 1)):
        keys = [prefix + label + suffix for label in labels]
        present = [label for label, key in zip(labels, keys, strict=True) if key in column_by_key]
        is_delimited = all(_is_token_boundary(prefix, one) and _is_token_boundary(one, suffix) for one in present)
        if is_delimited or len(present) == len(labels):  # a label inside a longer word is no partial match
            matches.append((len(present), prefix, suffix, keys))
    max_count = max((match[0] for match in matches), default=0)
    return [_build_match(column_by_key, *match[1:]) for match in matches if match[0] == max_count]


def _build_match(column_by_key: dict[str, Hashable], prefix: str, suffix: str, keys: list[str]) -> LabelMatch:
    matched = set(keys)
    extra_keys = [
        key for key in column_by_key if key not in matched and key.startswith(prefix) and key.endswith(suffix)
    ]
    return LabelMatch(prefix, suffix, [column_by_key.get(key) for key in keys], [column_by_key[k] for k in extra_keys])
