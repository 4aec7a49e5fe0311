"""The paths of all derivatives, relative to the output directory. Braces are wildcards."""


def get_recording_pattern(suffix: str) -> str:
    return "{recording}_" + suffix


def get_analysis_pattern(suffix: str) -> str:
    return "{recording}_desc-{analysis}_" + suffix


def get_anatomy_pattern(suffix: str) -> str:
    """The wildcard is `TEMPLATE`, or the result of `get_individual_anatomy_stem`."""
    return "{anatomy}_" + suffix


def get_group_pattern(suffix: str, space_entities: str = "") -> str:
    return f"group/task-{{task}}_{space_entities}desc-{{analysis}}_{suffix}"


def get_individual_anatomy_stem(subject: str, session: str | None) -> str:
    parts = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
    return "/".join([*parts, "anat", "_".join(parts)])


WILDCARD_REGEXES = {
    "recording": r"sub-[A-Za-z0-9]+/(?:ses-[^/]+/)?(?:eeg|meg)/"
    r"sub-[A-Za-z0-9]+(?:_[a-z]+-[A-Za-z0-9+]+)+",
    "anatomy": r"sub-[A-Za-z0-9/+-]+/anat/sub-[A-Za-z0-9]+(?:_ses-[A-Za-z0-9+]+)?",
    "analysis": "[A-Za-z0-9]+",
    "subject": "[A-Za-z0-9]+",
    "task": r"[A-Za-z0-9+]+",
    "layers": "[13]",
}

DESCRIPTION = "dataset_description.json"
STATUS = "status.tsv"
QUALITY = "quality.tsv"
INDEX = "index.html"
RESOLVED_CONFIG = "resolved_config.yaml"
RUN_TOKEN = "logs/.run"
RUN_SIGNATURE = "logs/.reported"
ARCHIVE = "outdated"
DEMO = "sourcedata/demo"

TEMPLATE = "anatomy/fsaverage"
SOURCE_SPACE = f"{TEMPLATE}_src.fif"
INFLATED = f"{TEMPLATE}_inflated.npz"
EEG_BEM = f"{TEMPLATE}_layers-3_bem.fif"
MEG_BEM = f"{TEMPLATE}_layers-1_bem.fif"
TEMPLATE_PROVENANCE = f"{TEMPLATE}_provenance.json"
BEM = get_anatomy_pattern("layers-{layers}_bem.fif")

SUBJECT_REPORT = "sub-{subject}.html"
RAW = get_recording_pattern("raw.fif")
COREGISTRATION = get_recording_pattern("coreg.npz")
FORWARD_PROVENANCE = get_recording_pattern("forward_provenance.json")
MAPS = get_analysis_pattern("maps.npz")
EFFECT = get_analysis_pattern("effect.npz")
REGIONS = get_analysis_pattern("regions.tsv")
GIFTI_ENTITIES = {
    "lh": "hemi-L_space-fsaverage_den-10k_",
    "rh": "hemi-R_space-fsaverage_den-10k_",
}
GIFTI = {
    hemi: get_recording_pattern(f"{entities}desc-{{analysis}}_stc.func.gii")
    for hemi, entities in GIFTI_ENTITIES.items()
}

GROUP_DIRECTORY = "group"
GROUP_SIDECAR = get_group_pattern("group.json")
GROUP_PROVENANCE = get_group_pattern("group_provenance.json")
GROUP_REPORT = get_group_pattern("report.html")
