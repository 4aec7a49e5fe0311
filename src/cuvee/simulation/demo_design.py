"""The subjects, trials and sources of the demo study, for planning before its files exist."""

from pathlib import Path
from typing import NamedTuple

from cuvee.bids.layout import Recording
from cuvee.bids.participants import Participants
from cuvee.bids.recording_id import Datatype, RecordingId
from cuvee.config import GroupAnalysis

GROUP_AND_AGE_BY_SUBJECT = {
    "01": ("control", 24),
    "02": ("control", 41),
    "03": ("control", 33),
    "04": ("control", 58),
    "05": ("patient", 29),
    "06": ("patient", 52),
    "07": ("patient", 37),
    "08": ("patient", 45),
}
SUBJECTS = list(GROUP_AND_AGE_BY_SUBJECT)
PARTICIPANTS = Participants(
    ["group", "age"],
    {subject: [group, str(age)] for subject, (group, age) in GROUP_AND_AGE_BY_SUBJECT.items()},
)
GROUP_ANALYSES = {"patients": GroupAnalysis(analysis="sound", model="group")}
TASK = "demo"
TRIAL_COUNTS = {"sound": 80, "flash": 80}


class Patch(NamedTuple):
    position_mm: tuple[float, float, float]  # MNI, before each subject's jitter
    area_cm2: float
    latency_s: float
    peak_moments_nam: dict[str, float]  # by group; of the net dipole, after cancellation


# By condition. The groups differ only in the left auditory cortex.
PATCHES = {
    "sound": [
        Patch((-52, -22, 6), 5.0, 0.10, {"control": 35.0, "patient": 70.0}),
        Patch((54, -20, 6), 5.0, 0.13, {"control": 45.0, "patient": 45.0}),
    ],
    "flash": [Patch((28, -92, 4), 6.0, 0.16, {"control": 35.0, "patient": 35.0})],
}


def list_recordings(bids_root: Path, subject: str) -> list[Recording]:
    recording = RecordingId(subject, "", Datatype.EEG, (("sub", subject), ("task", TASK)))
    return [Recording(recording, (bids_root / f"{recording}_eeg.vhdr",))]
