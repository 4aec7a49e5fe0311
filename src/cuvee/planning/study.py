"""The plan of a study. A subject is planned on first use, so a cluster job plans only its own."""

from functools import cached_property
from pathlib import Path

from cuvee.bids.completeness import list_ignored_subjects
from cuvee.bids.layout import Recording, find_subjects, match_subjects
from cuvee.bids.participants import Participants, read_participants
from cuvee.bids.recording_id import RecordingId
from cuvee.config import Analysis, Config, GroupAnalysis
from cuvee.derivatives import paths
from cuvee.errors import InputError
from cuvee.planning.covariates import Covariates
from cuvee.planning.group_analyses import GroupAnalysisPlanner
from cuvee.planning.groups import GroupKey, GroupPlan, plan_groups
from cuvee.planning.subject import SubjectPlan
from cuvee.simulation import demo_design


class StudyPlan:
    """Subjects are identified by their labels, without `sub-`."""

    def __init__(self, config: Config):
        self.config, self.is_demo = config, config.bids_root is None
        default_dir = config.bids_root / "derivatives/cuvee" if config.bids_root else Path("demo")
        self.output_dir = config.output_dir or default_dir.resolve()
        self.bids_root = config.bids_root or self.output_dir / paths.DEMO
        self._subject_plans: dict[str, SubjectPlan] = {}

    @cached_property
    def all_labels(self) -> list[str]:
        return demo_design.SUBJECTS if self.is_demo else find_subjects(self.bids_root)

    @cached_property
    def ignored_directories(self) -> list[str]:
        """Those that look like a subject's, but whose names are not valid BIDS."""
        return list_ignored_subjects(self.bids_root)

    @cached_property
    def excluded_labels(self) -> list[str]:
        return match_subjects(self.config.exclude, self.all_labels)

    @cached_property
    def included_labels(self) -> list[str]:
        """The subjects that are not excluded, whether or not this run selects them."""
        return sorted(set(self.all_labels) - set(self.excluded_labels))

    @cached_property
    def selected_labels(self) -> list[str]:
        """The subjects of this run."""
        if self.config.subjects is None:
            return self.included_labels
        requested_labels = match_subjects(self.config.subjects, self.all_labels)
        return sorted(set(requested_labels) - set(self.excluded_labels))

    @property
    def is_subset(self) -> bool:
        return len(self.selected_labels) < len(self.included_labels)

    @cached_property
    def resolved_config(self) -> Config:
        """The configuration with the output directory and the subjects' exact labels."""
        resolved = {
            "output_dir": self.output_dir,
            "subjects": None if self.config.subjects is None else self.selected_labels,
            "exclude": self.excluded_labels,
        }
        return self.config.model_copy(update=resolved)

    @cached_property
    def participants_path(self) -> Path | None:
        path = self.bids_root / "participants.tsv"
        return path if self.is_demo or path.exists() else None

    def read_participants(self) -> Participants:
        """Return the table that designs are planned from. The demo's file does not exist yet."""
        if self.is_demo:
            return demo_design.PARTICIPANTS
        path = self.participants_path
        return read_participants(path) if path else Participants()

    @cached_property
    def covariates(self) -> Covariates:
        bids_root = None if self.is_demo else self.bids_root
        return Covariates(self.read_participants, bids_root, self.included_labels)

    @property
    def group_analyses(self) -> dict[str, GroupAnalysis]:
        if self.is_demo and self.config.group_analyses is None:
            return demo_design.GROUP_ANALYSES
        return self.config.group_analyses or {}

    def get_subject(self, label: str) -> SubjectPlan:
        if label not in self._subject_plans:
            self._subject_plans[label] = SubjectPlan(
                self.config, self.bids_root, self.output_dir, label
            )
        return self._subject_plans[label]

    @property
    def selected_subjects(self) -> list[SubjectPlan]:
        return list(map(self.get_subject, self.selected_labels))

    def get_recording(self, recording: RecordingId) -> Recording:
        return self.get_subject(recording.subject).recordings[recording]

    def get_analysis(self, recording: RecordingId, name: str) -> Analysis:
        return self.get_subject(recording.subject).get_analyses(recording)[name]

    def plan_groups(self, labels: list[str], is_strict: bool = False) -> dict[GroupKey, GroupPlan]:
        """Return the groups of the subjects `labels`.

        A group analysis that they do not allow is omitted or, with `is_strict`, an `InputError`.
        The demo's default is never an error, since the user did not ask for it.
        """
        omitted_labels = set(self.included_labels) - set(labels)
        reasons = dict.fromkeys(omitted_labels, "not among the chosen subjects")
        reasons |= dict.fromkeys(self.excluded_labels, "listed under exclude")
        subjects = list(map(self.get_subject, labels))
        groups = plan_groups(subjects, reasons)
        planner = GroupAnalysisPlanner(self.config, subjects, reasons, self.covariates)
        for name, settings in self.group_analyses.items():
            try:
                groups |= planner.plan_groups(name, settings)
            except InputError:
                if is_strict and self.config.group_analyses:
                    raise
        return groups

    @cached_property
    def groups(self) -> dict[GroupKey, GroupPlan]:
        return self.plan_groups(self.selected_labels)

    def list_subject_targets(self, labels: list[str] | None = None) -> list[str]:
        """Return the final outputs of `labels`, or by default of the selected subjects."""
        labels = self.selected_labels if labels is None else labels
        return [path for label in labels for path in self.get_subject(label).targets]

    def list_group_targets(self) -> list[str]:
        return [paths.GROUP_REPORT.format(**key._asdict()) for key in self.groups]

    def list_default_targets(self) -> list[str]:
        """A run of some subjects computes no group result unless that is requested."""
        return self.list_subject_targets() + ([] if self.is_subset else self.list_group_targets())
