from functools import cache

from cuvee.planning.anatomy import describe_anatomy


@cache
def plan_coregistration(recording):
    anatomy = study.get_subject(recording.subject).get_anatomy(recording.session)
    return anatomy.find_coregistration(recording, study.config.anatomy.trans_dir)


def list_bem_inputs(wildcards):
    anatomy = get_anatomy(wildcards)
    if not anatomy.subject:
        return [paths.MEG_BEM, paths.EEG_BEM]
    layer_count = anatomy.count_bem_layers(get_recording_id(wildcards))
    return [paths.BEM.format(anatomy=anatomy.name, layers=layer_count)]


def get_forward_settings(wildcards):
    spec = plan_coregistration(get_recording_id(wildcards))
    return dict(
        anatomy_description=describe_anatomy(get_anatomy(wildcards).subject, bool(full_fsaverage)),
        is_individual=spec.is_individual,
        session=spec.session,
        coregistration_source=spec.source,
        coregistration_files=spec.files,
        error_message=spec.error_message,
    )


rule forward:
    input:
        raw=paths.RAW,
        src=make_anatomy_input("src.fif"),
        scalp=make_anatomy_input("scalp.npz"),
        bems=list_bem_inputs,
    output:
        forward=get_recording_pattern("fwd.fif"),
        trans=get_recording_pattern("trans.fif"),
        coregistration=paths.COREGISTRATION,
        sidecar=get_recording_pattern("fwd.json"),
        provenance=paths.FORWARD_PROVENANCE,
    log:
        "logs/" + get_recording_pattern("forward.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=2000),
        runtime=request_minutes(base=10),
    params:
        request=define_step(
            version=2,
            sources=lambda w: plan_coregistration(get_recording_id(w)).files,
            settings=get_forward_settings,
        ),
    shell:
        RUN_STEP
