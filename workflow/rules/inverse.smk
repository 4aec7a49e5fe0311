# One rule for each analysis type. They write the same files, and are told apart by name.

from cuvee.config.analysis import EvokedAnalysis, PowerAnalysis
from cuvee.planning.analyses import build_name_regex


def get_inverse(wildcards):
    return study.config.get_inverse(wildcards.analysis)


def list_priors(wildcards):
    return list(map(str, get_inverse(wildcards).priors))


# Default evoked analyses may have any name, so `inverse` comes last, here and in the file.
ruleorder: power > inverse


rule power:
    input:
        epochs=get_analysis_pattern("epo.fif"),
        emptyroom=list_empty_room_inputs,
        forward=get_recording_pattern("fwd.fif"),
        atlas=make_anatomy_input("atlas.npz"),
        priors=lambda w: ancient(list_priors(w)),
    output:
        stc=get_analysis_pattern("stc.h5"),
        unthresholded=get_analysis_pattern("unthresholded_stc.h5"),
        clusters=get_analysis_pattern("clusters.tsv"),
        fields=get_analysis_pattern("fields.npz"),
        native=get_analysis_pattern("native.npz"),
        spatial_filter=get_analysis_pattern("filter.npz"),
        effect_stc=get_analysis_pattern("effect_stc.h5"),
        effect=paths.EFFECT,
        sidecar=get_analysis_pattern("stc.json"),
        provenance=get_analysis_pattern("power_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("power.log"),
    wildcard_constraints:
        analysis=build_name_regex(study.config, PowerAnalysis),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=2.5, base=1500),
        runtime=request_minutes(per_gigabyte=5),
    params:
        request=define_step(
            version=4,
            sources=list_priors,
            settings=lambda w: dict(analysis=get_analysis(w), inverse=get_inverse(w)),
        ),
    shell:
        RUN_STEP


rule inverse:
    input:
        epochs=get_analysis_pattern("epo.fif"),
        evoked_dss=get_analysis_pattern("dss.npz"),
        average=get_analysis_pattern("ave.fif"),
        noise_cov=get_analysis_pattern("cov.fif"),
        total_cov=get_analysis_pattern("total_cov.fif"),
        forward=get_recording_pattern("fwd.fif"),
        atlas=make_anatomy_input("atlas.npz"),
        priors=lambda w: ancient(list_priors(w)),
    output:
        stc=get_analysis_pattern("stc.h5"),
        unthresholded=get_analysis_pattern("unthresholded_stc.h5"),
        clusters=get_analysis_pattern("clusters.tsv"),
        factors=get_analysis_pattern("factors.npz"),
        fields=get_analysis_pattern("fields.npz"),
        native=get_analysis_pattern("native.npz"),
        spatial_filter=get_analysis_pattern("filter.npz"),
        effect_stc=get_analysis_pattern("effect_stc.h5"),
        effect=paths.EFFECT,
        sidecar=get_analysis_pattern("stc.json"),
        provenance=get_analysis_pattern("inverse_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("inverse.log"),
    wildcard_constraints:
        analysis=build_name_regex(study.config, EvokedAnalysis),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=3, base=1500),
        runtime=request_minutes(per_gigabyte=5),
    params:
        request=define_step(
            version=4,
            sources=list_priors,
            settings=lambda w: dict(window=get_analysis(w).window, inverse=get_inverse(w)),
        ),
    shell:
        RUN_STEP
