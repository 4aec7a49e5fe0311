"""Event labels, and the conditions that select them.

A label is the event's type, followed by its aliases, separated by tabs. An alias is another name
that selects the event, such as `go/7` for the type `go` with the value 7.
"""

from collections.abc import Iterable

_SEPARATOR = "\t"


def build_label(trial_type: str, aliases: Iterable[str] = ()) -> str:
    names = (name.replace(_SEPARATOR, " ") for name in (trial_type, *aliases))
    return _SEPARATOR.join(dict.fromkeys(names))


def get_trial_type(label: str) -> str:
    return label.partition(_SEPARATOR)[0]


def get_search_keys(label: str) -> set[str]:
    """Return the type and the aliases of `label`, and each of their tags."""
    names = label.split(_SEPARATOR)
    return {*names, *(tag for name in names for tag in name.split("/"))}


def matches_condition(condition: list[str] | None, label: str, exact: bool = False) -> bool:
    """Return whether any name in `condition` selects `label`; None selects all.

    Unless `exact`, `a` also selects the type `a/b`, and `a/7` the type `a` with the value 7.
    """
    trial_type, *aliases = label.split(_SEPARATOR)
    if condition is None or trial_type in condition:
        return True
    if exact:
        return any(alias in condition and "/" not in alias for alias in aliases)
    # The first alias is the event's trial_type, unless that is its type already.
    tagged_names = [trial_type, *(aliases[:1] if len(aliases) > 1 else ())]
    return any(
        name in aliases
        or any(set(tagged.split("/")).issuperset(name.split("/")) for tagged in tagged_names)
        for name in condition
    )
