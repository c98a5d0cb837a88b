"""Finding columns by name."""

import unicodedata
from collections.abc import Iterable, Sequence
from reprlib import Repr

_brief = Repr()
_brief.maxstring, _brief.maxlist = 60, 20
quoted = _brief.repr  # keeps a message short whatever the file holds


def folded(name: object) -> str:
    """A name without what people do not see as a difference: letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def match_columns(available: Iterable[object], wanted: Sequence[str]) -> list[int]:
    """The position in `available` of each name in `wanted`.

    Letter case and stray spaces are ignored, but an exact match comes first, so that "K" and "k" can both be
    columns. A missing or ambiguous name is a ValueError.
    """
    names = [str(name) for name in available]
    positions = [candidates(names, name, wanted) for name in wanted]
    if missing := [name for name, found in zip(wanted, positions, strict=True) if not found]:
        raise ValueError(
            f"No column is named {' or '.join(map(quoted, missing))}. The columns are "
            f"{quoted([name for name in names if name.strip()])}: rename or add one."
        )
    for name, found in zip(wanted, positions, strict=True):
        if len(found) > 1:
            raise ValueError(f"Columns {found[0] + 1} and {found[1] + 1} could both be {quoted(name)}: rename one.")
        if positions.count(found) > 1:
            raise ValueError(
                f"Column {quoted(names[found[0]])} could be {quoted(name)} or another name that differs only "
                "in letter case: spell it exactly."
            )
    return [found[0] for found in positions]


def candidates(names: Sequence[str], name: str, wanted: Sequence[str]) -> list[int]:
    """The positions that could be `name`, leaving out those that are exactly another wanted name."""
    for same in (str, str.strip):
        if exact := [i for i, other in enumerate(names) if same(other) == name]:
            return exact
    key = folded(name)
    return [i for i, other in enumerate(names) if folded(other) == key and other.strip() not in wanted]
