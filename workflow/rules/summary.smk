rule summary:
    input:
        factors=get_analysis_pattern("factors.npz"),
    output:
        components=get_analysis_pattern("gpca.npz"),
        time_courses=get_analysis_pattern("gpca.tsv"),
        sidecar=get_analysis_pattern("gpca.json"),
        provenance=get_analysis_pattern("summary_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("summary.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(),
    params:
        request=define_step(
            version=1,
            settings=lambda w: dict(
                summary=study.config.summary.model_dump(mode="json", exclude={"group"})
            ),
        ),
    shell:
        RUN_STEP
