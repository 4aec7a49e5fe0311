from cuvee.execution.fingerprints import list_run_files

RAW_PREPROCESSING = study.config.preprocessing.model_dump(exclude={"reject"})


def list_ingest_sources(wildcards):
    return list_run_files(study.bids_root, () if study.is_demo else get_recording(wildcards).runs)


def get_ingest_settings(wildcards):
    subject, recording = get_subject(wildcards), get_recording(wildcards)
    return dict(
        bids_root=study.bids_root,
        runs=recording.runs,
        preprocessing=RAW_PREPROCESSING,
        events=subject.get_events_config(recording.id),
        error_message=subject.error_messages.get(recording.id),
    )


rule ingest:
    input:
        needs=[paths.DEMO] if study.is_demo else [],
    output:
        raw=paths.RAW,
        sidecar=get_recording_pattern("raw.json"),
        provenance=get_recording_pattern("ingest_provenance.json"),
    log:
        "logs/" + get_recording_pattern("ingest.log"),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=3, base=1200),
        runtime=request_minutes(per_gigabyte=15, base=10),
    params:
        request=define_step(
            version=3,
            sources=list_ingest_sources,
            settings=get_ingest_settings,
        ),
    shell:
        RUN_STEP


def get_empty_room(wildcards):
    return get_subject(wildcards).empty_rooms[get_recording_id(wildcards)]


def list_empty_room_inputs(wildcards):
    if not get_subject(wildcards).needs_empty_room(get_recording_id(wildcards), wildcards.analysis):
        return []
    return [get_recording_pattern("emptyroom.npz").format(recording=wildcards.recording)]


rule emptyroom:
    input:
        raw=paths.RAW,
        raw_sidecar=get_recording_pattern("raw.json"),
    output:
        archive=get_recording_pattern("emptyroom.npz"),
        sidecar=get_recording_pattern("emptyroom.json"),
        provenance=get_recording_pattern("emptyroom_provenance.json"),
    log:
        "logs/" + get_recording_pattern("emptyroom.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1500),
        runtime=request_minutes(),
    params:
        request=define_step(
            version=2,
            sources=lambda w: list_run_files(
                study.bids_root, filter(None, [get_empty_room(w).path])
            ),
            settings=lambda w: dict(
                bids_root=study.bids_root,
                empty_room_path=get_empty_room(w).path,
                rejection_reason=get_empty_room(w).rejection_reason,
                is_required=study.config.noise == "emptyroom",
                preprocessing=RAW_PREPROCESSING,
            ),
        ),
    shell:
        RUN_STEP


rule epochs:
    input:
        raws=lambda w: [paths.RAW.format(recording=r) for r in list_job_recordings(w)],
    output:
        epochs=get_analysis_pattern("epo.fif"),
        sidecar=get_analysis_pattern("epo.json"),
        provenance=get_analysis_pattern("epochs_provenance.json"),
    log:
        "logs/" + get_analysis_pattern("epochs.log"),
    threads: 1
    resources:
        mem_mb=request_memory(per_megabyte=1.5, base=1000),
        runtime=request_minutes(per_gigabyte=5),
    params:
        request=define_step(
            version=2,
            settings=lambda w: dict(
                analysis=get_analysis(w), reject=study.config.preprocessing.reject
            ),
        ),
    shell:
        RUN_STEP
