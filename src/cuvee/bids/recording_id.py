"""The identity of a recording: the BIDS entities that all of its runs share."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import Self

NOISE_TASK = "noise"


class Datatype(StrEnum):
    EEG = "eeg"
    MEG = "meg"


@lru_cache(4096)
def parse_entities(file_name: str) -> dict[str, str]:
    """Return the key-value pairs of a BIDS file name."""
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_.]+)", file_name))


@dataclass(frozen=True, order=True)
class RecordingId:
    """`str()` gives the path prefix of its results, such as sub-01/eeg/sub-01_task-x."""

    subject: str
    session_directory: str  # such as "ses-a", or empty
    datatype: Datatype
    entity_items: tuple[tuple[str, str], ...]  # of the file names, without run and split

    @classmethod
    @cache
    def from_stem(cls, stem: str) -> Self:
        """Parse the result of `str()`, which is also the workflow's `recording` wildcard."""
        subject_directory, *session_directory, datatype, name = stem.split("/")
        subject, entity_items = subject_directory.removeprefix("sub-"), parse_entities(name).items()
        return cls(subject, "".join(session_directory), Datatype(datatype), tuple(entity_items))

    def __str__(self) -> str:
        return f"{self.directory}/{self.name}"

    @cached_property
    def entities(self) -> dict[str, str]:
        return dict(self.entity_items)

    @cached_property
    def name(self) -> str:
        """The prefix of its file names."""
        return "_".join(f"{key}-{value}" for key, value in self.entity_items)

    @cached_property
    def directory(self) -> str:
        """Its directory, relative to the dataset or to the output directory."""
        return "/".join(filter(None, [self.participant_id, self.session_directory, self.datatype]))

    @property
    def participant_id(self) -> str:
        return f"sub-{self.subject}"

    @property
    def session(self) -> str | None:
        return self.entities.get("ses")

    @property
    def task(self) -> str:
        return self.entities["task"]

    def replace_task(self, task: str) -> Self:
        return replace(self, entity_items=tuple((self.entities | {"task": task}).items()))
