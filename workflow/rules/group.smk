from dataclasses import asdict

from cuvee.report.contrasts import label_paired_sides

PARTICIPANTS = [study.participants_path] if study.participants_path else []


def require_groups():
    """A run of some subjects checks the designs only when a group is requested."""
    try:
        study.plan_groups(study.selected_labels, is_strict=True)
    except InputError as error:
        exit_with_error(error)


def list_requested_group_targets(_):
    if study.is_subset:
        require_groups()
    return study.list_subject_targets() + study.list_group_targets()


def get_group(wildcards):
    if (wildcards.task, wildcards.analysis) not in study.groups:
        require_groups()
    return study.groups[wildcards.task, wildcards.analysis]


def get_anatomy_path(recording, suffix):
    anatomy = study.get_subject(recording.subject).get_anatomy(recording.session)
    return get_anatomy_pattern(suffix).format(anatomy=anatomy.name)


def list_members(wildcards):
    return [
        dict(
            participant_id=recording.participant_id,
            session=recording.session,
            recording=recording,
            analysis=name,
            weight=weight,
            maps=paths.MAPS.format(recording=recording, analysis=name),
            regions=paths.REGIONS.format(recording=recording, analysis=name),
            effect=paths.EFFECT.format(recording=recording, analysis=name),
            atlas=get_anatomy_path(recording, "atlas.npz"),
            morph=get_anatomy_path(recording, "morph.npz"),
        )
        for recording, name, weight in get_group(wildcards).members
    ]


def list_group_inputs(wildcards):
    """Return the members' results, and the unreadable recordings that may be members too."""
    keys = "maps", "regions", "effect", "atlas", "morph"
    results = list(dict.fromkeys(member[key] for member in list_members(wildcards) for key in keys))
    unreadable_recordings = get_group(wildcards).unreadable_recordings
    return results + [paths.RAW.format(recording=recording) for recording in unreadable_recordings]


rule group:
    input:
        needs=list_group_inputs,
    output:
        components=get_group_pattern("gpca.npz"),
        scores=get_group_pattern("scores.tsv"),
        time_courses=get_group_pattern("courses.tsv"),
        regions=get_group_pattern("regions.tsv"),
        clusters=get_group_pattern("clusters.tsv"),
        subject_values=get_group_pattern("values.tsv"),
        region_tests=get_group_pattern("regiontests.tsv"),
        maps=get_group_pattern("maps.npz"),
        left_gifti=get_group_pattern("stc.func.gii", paths.GIFTI_ENTITIES["lh"]),
        right_gifti=get_group_pattern("stc.func.gii", paths.GIFTI_ENTITIES["rh"]),
        sidecar=paths.GROUP_SIDECAR,
        provenance=paths.GROUP_PROVENANCE,
    log:
        "logs/" + get_group_pattern("group.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=2500),
        runtime=lambda w, attempt: attempt * (10 + len(get_group(w).members) // 5),
    params:
        request=define_step(
            version=2,
            sources=lambda _: [] if study.is_demo else PARTICIPANTS,
            settings=lambda w: dict(
                participants=list(map(str, PARTICIPANTS)),
                members=list_members(w),
                design=asdict(get_group(w).design),
                absence_reasons=get_group(w).absence_reasons,
                summary=study.config.summary,
            ),
        ),
    shell:
        RUN_STEP


rule group_report:
    input:
        inflated=paths.INFLATED,
        components=get_group_pattern("gpca.npz"),
        clusters=get_group_pattern("clusters.tsv"),
        subject_values=get_group_pattern("values.tsv"),
        region_tests=get_group_pattern("regiontests.tsv"),
        maps=get_group_pattern("maps.npz"),
        sidecar=paths.GROUP_SIDECAR,
    output:
        html=paths.GROUP_REPORT,
        provenance=get_group_pattern("report_provenance.json"),
    log:
        "logs/" + get_group_pattern("report.log"),
    threads: 1
    resources:
        mem_mb=request_memory(base=1000),
        runtime=request_minutes(),
    params:
        request=define_step(
            version=3,
            settings=lambda w: dict(
                task=w.task,
                name=w.analysis,
                analysis=get_group(w).analysis,
                paired_sides=label_paired_sides(get_group(w).members),
            ),
        ),
    shell:
        RUN_STEP
