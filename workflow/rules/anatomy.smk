# An individual's anatomy. An error in it is reported by that subject's own job.

from cuvee.bids.recording_id import parse_entities


def get_anatomy(wildcards):
    if hasattr(wildcards, "recording"):
        return get_subject(wildcards).get_anatomy(get_recording_id(wildcards).session)
    entities = parse_entities(wildcards.anatomy.rpartition("/")[2])
    return study.get_subject(entities["sub"]).get_anatomy(entities.get("ses"))


def make_anatomy_input(suffix):
    """Return an input function for a file of the recording's anatomy, individual or template."""
    return lambda wildcards: get_anatomy_pattern(suffix).format(anatomy=get_anatomy(wildcards).name)


rule anatomy:
    output:
        src=get_anatomy_pattern("src.fif"),
        atlas=get_anatomy_pattern("atlas.npz"),
        morph=get_anatomy_pattern("morph.npz"),
        scalp=get_anatomy_pattern("scalp.npz"),
        provenance=get_anatomy_pattern("anatomy_provenance.json"),
    log:
        "logs/" + get_anatomy_pattern("anatomy.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(base=10),
    params:
        request=define_step(
            version=1,
            sources=lambda w: get_anatomy(w).subject.input_files,
            settings=lambda w: dict(
                subject_directory=get_anatomy(w).subject.directory,
                spacing=study.config.anatomy.spacing,
                error_message=get_anatomy(w).error_message,
            ),
        ),
    shell:
        RUN_STEP


rule bem:
    output:
        bem=paths.BEM,
        provenance=get_anatomy_pattern("layers-{layers}_bem_provenance.json"),
    log:
        "logs/" + get_anatomy_pattern("layers-{layers}_bem.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(base=10),
    params:
        request=define_step(
            version=1,
            sources=lambda w: get_anatomy(w).subject.list_bem_inputs(int(w.layers)),
            settings=lambda w: dict(
                subject_directory=get_anatomy(w).subject.directory,
                conductivity=study.config.anatomy.conductivity[: int(w.layers)],
            ),
        ),
    shell:
        RUN_STEP
