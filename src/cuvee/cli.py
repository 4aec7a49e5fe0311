"""The `cuvee` command: a BIDS App that starts the workflow, and passes on Snakemake's options."""

import argparse
import hashlib
import os
import sys
from pathlib import Path
from typing import Any

from cuvee.bids.tables import write_text
from cuvee.config import validate_config
from cuvee.config.files import read_config
from cuvee.errors import InputError
from cuvee.execution import snakemake_compat
from cuvee.packages import get_version
from cuvee.planning.config_template import format_config_template
from cuvee.planning.study import StudyPlan
from cuvee.planning.validation import plan_study

_TARGET_BY_LEVEL = {None: "all", "participant": "participants", "group": "groups"}
# With these, Snakemake's own output replaces the progress lines.
_VERBOSITY_OPTIONS = {"--verbose", "--quiet", "--printshellcmds"}
# The command sets these itself, or has an option of the same name.
_RESERVED_OPTIONS = {
    *("--help", "--version", "--snakefile", "--directory"),
    *("--configfile", "--config", "--profile"),
}
_EPILOG = """Any other option goes to Snakemake, such as --cores 4 or --dry-run.

examples:
  cuvee /data/study /data/sources --check
  cuvee /data/study /data/sources
  cuvee /data/study /data/sources participant --participant-label 01 02
  cuvee /data/study /data/sources --configfile study.yaml --profile slurm"""


class _ForwardAction(argparse.Action):
    """Collect an option and its values for Snakemake."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        option = next((s for s in self.option_strings if s.startswith("--")), option_string)
        if isinstance(values, str):  # joined, since the value may start with a hyphen
            namespace.forwarded += (f"{option}={values}",)
        else:
            namespace.forwarded += (option, *(values or ()))


def get_workflow_directory() -> Path:
    """Return the directory of the Snakefile: inside an installed package, or else the checkout."""
    packaged = Path(__file__).parent / "pipeline"
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def build_parser() -> argparse.ArgumentParser:
    """Return a parser that knows Snakemake's options too, and how many values each takes."""
    parser = argparse.ArgumentParser(
        prog="cuvee",
        description="From a BIDS MEG/EEG dataset to cortical sources.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("bids_dir", help="the BIDS dataset")
    add("output_dir", nargs="?", help="where results go (default: BIDS_DIR/derivatives/cuvee)")
    add("level", nargs="?", choices=["participant", "group"], help="default: both")
    label_options = "--participant-label", "--participant_label"
    add(*label_options, nargs="+", action="extend", metavar="LABEL", help="only these subjects")
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--configfile", type=Path, metavar="FILE", help="a YAML file of settings", **repeatable)
    add(
        *("--config", "-C"),
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="settings that override the file's",
    )
    add("--profile", metavar="NAME", help="slurm, generic, or any Snakemake profile", **repeatable)
    add("--version", action="version", version=f"cuvee {get_version()}")
    for action in snakemake_compat.list_options():
        if _RESERVED_OPTIONS.isdisjoint(action.option_strings):
            add(
                *action.option_strings,
                nargs=action.nargs,
                action=_ForwardAction,
                dest="forwarded",
                default=(),
                help=argparse.SUPPRESS,
            )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--check", action="store_true", help="say what will be run and what will fail, and stop")
    add("--only-failed", action="store_true", help="rerun only the subjects that failed")
    add("--write-config", type=Path, metavar="FILE", help="write settings to start from, and stop")
    return parser


def _merge_settings(options: argparse.Namespace) -> dict[str, Any]:
    file_settings = list(map(read_config, options.configfile))
    try:
        settings = snakemake_compat.merge_config(file_settings, options.config)
    except ValueError as error:
        raise InputError(str(error)) from None
    arguments = {
        "bids_root": options.bids_dir,
        "output_dir": options.output_dir,
        "subjects": options.participant_label,
    }
    return settings | {key: value for key, value in arguments.items() if value is not None}


def resolve_profile(name: str) -> str:
    """Return the user's own profile of this name or path, or else the one that cuvee ships."""
    shipped_path = get_workflow_directory() / "profiles" / name
    if name == "none":  # Snakemake's word for ignoring $SNAKEMAKE_PROFILE
        return name
    if profile := snakemake_compat.find_profile(name):
        return str(profile)
    if (shipped_path / "config.yaml").is_file():
        return str(shipped_path)
    raise InputError(
        f"--profile {name} is not a profile; give slurm, generic, the name of your own Snakemake "
        "profile, or a directory with a config.yaml."
    )


def _freeze_config(study: StudyPlan) -> Path:
    """Write the settings with absolute paths, since cluster jobs read them again later."""
    text = study.config.model_dump_json(exclude_defaults=True)
    path = study.output_dir / ".snakemake" / f"{hashlib.sha256(text.encode()).hexdigest()}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    return path


def _build_snakemake_arguments(options: argparse.Namespace, study: StudyPlan) -> list[str]:
    arguments = ["failed" if options.only_failed else _TARGET_BY_LEVEL[options.level]]
    for name in options.profile:
        arguments += ["--profile", resolve_profile(name)]
    arguments += ["--snakefile", str(get_workflow_directory() / "Snakefile")]
    arguments += ["--directory", str(study.output_dir)]
    return [*arguments, "--configfile", str(_freeze_config(study)), *options.forwarded]


def _write_config_template(study: StudyPlan, path: Path) -> None:
    if path.exists():
        raise InputError(f"--write-config {path} exists; give another name.")
    write_text(path, format_config_template(study))
    print(f"Edit {path}, and pass it with --configfile.")


def main() -> int:
    parser = build_parser()
    options = parser.parse_intermixed_args()
    if options.output_dir in ("participant", "group") and not options.level:
        parser.error(
            f"the level '{options.output_dir}' needs an output_dir before it; for a directory of "
            f"that name, write ./{options.output_dir}"
        )
    try:
        study = plan_study(validate_config(_merge_settings(options)), options.level == "group")
        if options.check:
            from cuvee.execution.preflight import run_preflight  # loads MNE

            return run_preflight(study)
        if options.write_config:
            _write_config_template(study, options.write_config)
            return 0
        arguments = _build_snakemake_arguments(options, study)
    except (InputError, OSError) as error:
        print(f"cuvee: {error}", file=sys.stderr)
        return 2
    if _VERBOSITY_OPTIONS.isdisjoint(word.partition("=")[0] for word in options.forwarded):
        os.environ[snakemake_compat.PROGRESS_VARIABLE] = "1"
    snakemake_compat.run_snakemake(arguments)
