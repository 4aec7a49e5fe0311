# From a BIDS MEG/EEG dataset to cortical sources. config/README.md lists the settings.


include: "workflow/rules/common.smk"
include: "workflow/rules/template.smk"
include: "workflow/rules/anatomy.smk"
include: "workflow/rules/ingest.smk"
include: "workflow/rules/covariance.smk"
include: "workflow/rules/forward.smk"
include: "workflow/rules/denoise.smk"
include: "workflow/rules/inverse.smk"
include: "workflow/rules/morph.smk"
include: "workflow/rules/summary.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/group.smk"
include: "workflow/rules/hooks.smk"


rule all:
    """Every chosen subject and, unless they are only some, the group."""
    default_target: True
    input:
        lambda _: study.list_default_targets(),
    localrule: True


rule participants:
    """The chosen subjects, without the group."""
    input:
        lambda _: study.list_subject_targets(),
    localrule: True


rule groups:
    """The group of the chosen subjects, and whatever it still needs of them."""
    input:
        list_requested_group_targets,
    localrule: True


rule failed:
    """Only the subjects that the last run left failed or unfinished."""
    input:
        lambda _: study.list_subject_targets(
            select_unfinished(study.output_dir / paths.STATUS, study.selected_labels)
        ),
    localrule: True


rule check:
    """Say from metadata what was found, what will be run and what will fail."""
    localrule: True
    shell:
        "true"  # it is done in `onstart`, which can end the run without a trace
