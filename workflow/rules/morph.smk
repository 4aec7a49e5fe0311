def find_annotations(wildcards):
    return get_anatomy(wildcards).find_annotations(study.config.anatomy.annotations)


rule morph:
    input:
        native=get_analysis_pattern("native.npz"),
        effect=paths.EFFECT,
        atlas=make_anatomy_input("atlas.npz"),
        morph=make_anatomy_input("morph.npz"),
    output:
        maps=paths.MAPS,
        regions=paths.REGIONS,
        left_gifti=paths.GIFTI["lh"],
        right_gifti=paths.GIFTI["rh"],
        provenance=get_analysis_pattern("morph_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("morph.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(base=3),
    params:
        request=define_step(
            version=2,
            sources=lambda w: [path for pair, _ in find_annotations(w).values() for path in pair],
            settings=lambda w: dict(annotations=find_annotations(w)),
        ),
    shell:
        RUN_STEP
