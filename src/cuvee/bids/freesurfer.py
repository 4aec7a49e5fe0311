"""Discovery of FreeSurfer subjects and their files by name. Runs at every start of Snakemake."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from cuvee.bids import layout
from cuvee.bids.recording_id import parse_entities
from cuvee.errors import InputError

_HEMISPHERES = "lh", "rh"
_BEM_LAYERS = "inner_skull", "outer_skull", "outer_skin"
_DIRECTORY_NAME = re.compile(
    r"(?P<prefix>sub-)?(?P<label>[A-Za-z0-9]+)(?:_ses-(?P<session>[A-Za-z0-9]+))?"
)


def list_paths(directory: Path) -> list[Path]:
    """Return the entries of `directory`; an empty list if it does not exist."""
    return [directory / name for name in layout.list_directory(directory)]


def filter_readable(*paths: Path) -> list[Path]:
    """Return the readable `paths`, which excludes broken symbolic links."""
    return [path for path in paths if os.access(path, os.R_OK)]


@dataclass(frozen=True)
class FreeSurferSubject:
    """A FreeSurfer subject directory.

    Only the `check_*` methods raise. An optional file is returned as a list of zero or one paths.
    """

    directory: Path

    @property
    def name(self) -> str:
        """The directory's name; `sub-01_ses-mri` for the nested `sub-01/ses-mri/anat`."""
        directory = self.directory.parent if self.directory.name == "anat" else self.directory
        if directory.name.startswith("ses-"):
            return f"{directory.parent.name}_{directory.name}"
        return directory.name

    def get_surface_path(self, hemi: str, surface_name: str) -> Path:
        """Return a surface's path. `sphere.reg`, the same mesh, replaces a missing `sphere`."""
        path = self.directory / f"surf/{hemi}.{surface_name}"
        if surface_name == "sphere" and not os.path.lexists(path):
            return next(iter(filter_readable(path.with_name(f"{hemi}.sphere.reg"))), path)
        return path

    @property
    def cortex_files(self) -> list[Path]:
        """The required cortical surfaces, whether they exist or not."""
        if self.name == "fsaverage":
            names = (f"{hemi}.{name}" for name in ("white", "sphere") for hemi in _HEMISPHERES)
            return [self.directory / "surf" / name for name in names]
        paths = (
            self.get_surface_path(hemi, name)
            for name in ("white", "sphere", "sphere.reg")
            for hemi in _HEMISPHERES
        )
        return list(dict.fromkeys(paths))

    @property
    def has_cortex(self) -> bool:
        return filter_readable(*self.cortex_files) == self.cortex_files

    def _search_bem_directory(self, pattern: str) -> list[Path]:
        paths = list_paths(self.directory / "bem")
        return filter_readable(*(path for path in paths if re.search(pattern, path.name)))

    def find_annotation_files(self, name: str) -> list[Path]:
        """Return the left and right files of an annotation; an empty list if one is missing."""
        paths = (self.directory / f"label/{hemi}.{name}.annot" for hemi in _HEMISPHERES)
        readable_paths = filter_readable(*paths)
        return readable_paths if len(readable_paths) == 2 else []

    def find_bem_files(self, layer_count: int) -> list[Path]:
        """Return one surface file per layer (innermost first), else one FIF file, else none."""
        bem_directory = self.directory / "bem"
        watershed_files = list_paths(bem_directory / "watershed")
        candidate_sets = [
            [bem_directory / f"{layer}.surf" for layer in _BEM_LAYERS],
            [bem_directory / f"{self.directory.name}-{layer}.surf" for layer in _BEM_LAYERS],
            [bem_directory / f"flash/{layer}.surf" for layer in _BEM_LAYERS],
            [
                path
                for layer in _BEM_LAYERS
                for path in watershed_files
                if path.name.endswith(f"{layer}_surface")
            ],
        ]
        for candidates in candidate_sets:
            surfaces = filter_readable(*candidates[:layer_count])
            if len(surfaces) == layer_count and _BEM_LAYERS[0] in surfaces[0].name:
                return surfaces
        models = self._search_bem_directory(r"-bem(-sol)?\.fif$")
        three_layer = [path for path in models if re.search(r"(-\d+){3}-bem", path.name)]
        one_layer = [path for path in models if re.search(r"-\d+-bem|inner_skull", path.name)]
        usable = [path for path in models if layer_count == 1 or path not in one_layer]
        return (three_layer or usable)[:1]

    @property
    def uses_template_skull(self) -> bool:
        """Whether no skull was ever segmented. A partial or unreadable one is an error instead."""
        paths = list_paths(self.directory / "bem")
        return not any(re.search(r"skull|-bem|^watershed$|^flash$", path.name) for path in paths)

    def list_bem_inputs(self, layer_count: int) -> list[Path]:
        """Return the files that a BEM of `layer_count` layers is computed from."""
        return self.input_files if self.uses_template_skull else self.find_bem_files(layer_count)

    @cached_property
    def scalp_files(self) -> list[Path]:
        """The scalp surface of the highest resolution, if any."""
        dense = self._search_bem_directory(r"-head-dense\.fif$")
        dense += filter_readable(self.get_surface_path("lh", "seghead"))
        coarse = self._search_bem_directory(r"-head(-medium|-sparse)?\.fif$|^outer_skin\.surf$")
        return (dense or coarse or self.find_bem_files(3)[-1:])[:1]

    @property
    def fiducial_files(self) -> list[Path]:
        """The fiducials in MRI coordinates, if any."""
        return self._search_bem_directory(r"-fiducials\.fif$")[:1]

    @property
    def volume_files(self) -> list[Path]:
        """A volume whose header relates scanner to surface coordinates, if any."""
        return filter_readable(self.directory / "mri/orig.mgz", self.directory / "mri/T1.mgz")[:1]

    @property
    def talairach_files(self) -> list[Path]:
        """The transform to MNI305 coordinates, if any. It is unusable without a volume."""
        if not self.volume_files:
            return []
        return filter_readable(self.directory / "mri/transforms/talairach.xfm")

    @property
    def input_files(self) -> list[Path]:
        """The existing inputs of the source space, the atlas and the scalp."""
        return [
            *filter_readable(*self.cortex_files),
            *self.find_annotation_files("aparc"),
            *self.scalp_files,
            *self.fiducial_files,
            *self.volume_files,
            *self.talairach_files,
        ]

    def check_cortex(self) -> None:
        """Raise `InputError` if a required cortical surface is missing."""
        if missing := [path for path in self.cortex_files if not filter_readable(path)]:
            raise InputError(
                f"{missing[0]} is missing or unreadable; let recon-all finish, or move "
                f"{self.directory} out of the subjects directory to use the template."
            )

    def check_bem(self, layer_count: int) -> None:
        """Raise `InputError` if the surfaces for a BEM of `layer_count` layers are missing."""
        if not (self.uses_template_skull or self.find_bem_files(layer_count)):
            required = ", ".join(f"{layer}.surf" for layer in _BEM_LAYERS[:layer_count])
            modality = "MEG" if layer_count == 1 else "EEG"
            raise InputError(
                f"{self.directory / 'bem'} must contain {required} for {modality}; "
                f"run `mne watershed_bem -s {self.directory.name} -d {self.directory.parent}`."
            )


def check_annotations(annotations: dict[str, tuple[list, bool]]) -> None:
    """Raise `InputError` if an entry of `AnatomySpec.find_annotations` has no files."""
    for name, (files, _) in annotations.items():
        if not files:
            raise InputError(
                f"lh.{name}.annot and rh.{name}.annot are in the label directory of neither the "
                "subject nor fsaverage; add them there, or give their path in anatomy.annotations."
            )


@cache
def find_default_subjects_dir(bids_root: Path) -> Path:
    """Return `derivatives/freesurfer/subjects` if it exists, else `derivatives/freesurfer`."""
    directory = bids_root / "derivatives/freesurfer"
    return next(iter(filter_readable(directory / "subjects")), directory)


@cache
def _group_subject_directories(subjects_dir: Path) -> dict[str, dict[str | None, Path]]:
    """Return the directories by label and session. `sub-01` takes precedence over `01`."""
    directories: dict[str, dict[str | None, Path]] = defaultdict(dict)
    for path in list_paths(subjects_dir):
        if match := _DIRECTORY_NAME.fullmatch(path.name):
            by_session = directories[match["label"]]
            if match["prefix"] or match["session"] not in by_session:
                by_session[match["session"]] = path
    return dict(directories)


def _find_nested_directories(directory: Path) -> dict[str | None, Path]:
    """Return the reconstructions in `anat`, `ses-Y` or `ses-Y/anat` of `directory`, by session."""
    children = list_paths(directory)
    if directory / "surf" in children:
        return {}
    return {
        parse_entities(child.name).get("ses"): candidate
        for child in children
        if child.name == "anat" or child.name.startswith("ses-")
        for candidate in (child / "anat", child)
        if filter_readable(candidate / "surf")
    }


def find_subject_directories(subjects_dir: Path, label: str) -> dict[str | None, Path]:
    """Return the directories of subject `label` by session; None is the key for no session."""
    directories = _group_subject_directories(subjects_dir).get(label, {})
    if None in directories and (nested := _find_nested_directories(directories[None])):
        return nested | {session: path for session, path in directories.items() if session}
    return directories


@cache
def find_full_fsaverage(subjects_dir: Path) -> FreeSurferSubject | None:
    """Return the fsaverage in `subjects_dir`, if it has the required cortical surfaces."""
    subject = FreeSurferSubject(subjects_dir / "fsaverage")
    return subject if subject.has_cortex else None
