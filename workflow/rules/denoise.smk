rule denoise:
    input:
        epochs=get_analysis_pattern("epo.fif"),
        noise_cov=get_analysis_pattern("cov.fif"),
        total_cov=get_analysis_pattern("total_cov.fif"),
        forward=get_recording_pattern("fwd.fif"),
    output:
        evoked_dss=get_analysis_pattern("dss.npz"),
        average=get_analysis_pattern("ave.fif"),
        condition_averages=get_analysis_pattern("conditions_ave.fif"),
        sidecar=get_analysis_pattern("ave.json"),
        provenance=get_analysis_pattern("denoise_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("denoise.log"),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=3),
        runtime=request_minutes(per_gigabyte=5),
    params:
        request=define_step(
            version=2,
            settings=lambda w: dict(window=get_analysis(w).window),
        ),
    shell:
        RUN_STEP
