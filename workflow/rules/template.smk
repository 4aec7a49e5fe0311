from cuvee.bids.freesurfer import find_full_fsaverage
from cuvee.planning.anatomy import get_subjects_dir

full_fsaverage = find_full_fsaverage(get_subjects_dir(study.bids_root, study.config.anatomy))


def list_template_sources(wildcards):
    return full_fsaverage.cortex_files + full_fsaverage.find_bem_files(3) if full_fsaverage else []


rule template:
    output:
        subject_directory=directory(paths.TEMPLATE),
        src=paths.SOURCE_SPACE,
        atlas=f"{paths.TEMPLATE}_atlas.npz",
        morph=f"{paths.TEMPLATE}_morph.npz",
        scalp=f"{paths.TEMPLATE}_scalp.npz",
        inflated=paths.INFLATED,
        eeg_bem=paths.EEG_BEM,
        meg_bem=paths.MEG_BEM,
        provenance=paths.TEMPLATE_PROVENANCE,
    log:
        "logs/template.log",
    priority: 1  # every subject waits for it
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(base=10),
    params:
        request=define_step(
            version=1,
            sources=list_template_sources,
            settings=lambda w: dict(
                full_fsaverage_directory=full_fsaverage and full_fsaverage.directory,
                spacing=study.config.anatomy.spacing,
                conductivity=study.config.anatomy.conductivity,
            ),
        ),
    shell:
        RUN_STEP


rule demo:
    output:
        dataset=directory(paths.DEMO),
        provenance=f"{paths.DEMO}_provenance.json",
    log:
        "logs/demo.log",
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(base=10),
    params:
        request=define_step(
            version=2,
        ),
    shell:
        RUN_STEP
