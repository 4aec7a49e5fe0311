def get_report_settings(wildcards):
    subject = study.get_subject(wildcards.subject)
    notes = [note for recording in subject.recordings for note in subject.list_notes(recording)]
    return dict(
        subject=subject.label,
        analyses=subject.analysis_files,
        notes=notes + subject.ignored_notes,
        failures=[],  # after a failure, the last hook runs this step with them
    )


rule report:
    input:
        inflated=paths.INFLATED,
        needs=lambda w: study.get_subject(w.subject).list_outputs(),
    output:
        html=paths.SUBJECT_REPORT,
        provenance="sub-{subject}/sub-{subject}_report_provenance.json",
    log:
        "logs/sub-{subject}/report.log",
    threads: 1
    resources:
        mem_mb=request_memory(base=1000),
        runtime=request_minutes(base=15),
    params:
        request=define_step(version=3, settings=get_report_settings),
    shell:
        RUN_STEP
