rule covariance:
    input:
        epochs=get_analysis_pattern("epo.fif"),
        emptyroom=list_empty_room_inputs,
    output:
        noise_cov=get_analysis_pattern("cov.fif"),
        total_cov=get_analysis_pattern("total_cov.fif"),
        sidecar=get_analysis_pattern("cov.json"),
        provenance=get_analysis_pattern("covariance_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("covariance.log"),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=2.5, base=500),
        runtime=request_minutes(per_gigabyte=3),
    params:
        request=define_step(
            version=1,
            settings=lambda w: dict(
                window=get_analysis(w).window,
                baseline=get_analysis(w).baseline if study.config.noise == "baseline" else None,
            ),
        ),
    shell:
        RUN_STEP
