"""The number of events of each label, indexed so that selecting a condition takes constant time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from cuvee.bids.conditions import get_search_keys, get_trial_type, matches_condition


class TrialCounts:
    """Event counts of a recording or task. A study may have one trial type for each image."""

    def __init__(self, counts: Iterable[str] | Counter[str]):
        self.by_label = Counter(counts)

    @cached_property
    def trial_types(self) -> list[str]:
        return sorted(set(map(get_trial_type, self.by_label)))

    @cached_property
    def _labels_by_key(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for label in self.by_label:
            for key in get_search_keys(label):
                index[key].append(label)
        return dict(index)

    def count_trials(self, condition: list[str] | None, exact: bool = False) -> int:
        """Return the number of events that `condition` selects; None selects all."""
        if condition is None:
            return self.by_label.total()
        index = self._labels_by_key
        candidates: set[str] = set()
        for name in condition:
            rarest_tag_labels = min((index.get(tag, []) for tag in name.split("/")), key=len)
            candidates.update(index.get(name, []), [] if exact else rarest_tag_labels)
        return sum(
            self.by_label[label]
            for label in candidates
            if matches_condition(condition, label, exact)
        )
