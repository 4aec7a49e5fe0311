"""A configuration to start from, with a dataset's own tasks and conditions."""

import json
from collections import Counter

from cuvee.config import Analysis
from cuvee.planning.analyses import count_trials, make_default_labels
from cuvee.planning.study import StudyPlan

_FOOTER = """
# To image a difference, or a change of power, add to an analysis:
#   against: {condition: NAME}    or    against: {task: NAME}
#   band: [8, 13]

# To compare groups (columns of participants.tsv) or sessions; docs/groups.md has the rules:
# group_analyses:
#   patients: {analysis: NAME, model: "group + age", effect: group}
#   training: {analysis: NAME, session: post, against: {session: pre}}

# subjects: ["01", "02"]
# exclude: ["07"]
"""


def _format_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def format_config_template(study: StudyPlan) -> str:
    """Return YAML that spells out the default analyses of `study`."""
    analyses: dict[tuple[str, str], Analysis] = {}  # by task and condition
    max_trial_counts: Counter[tuple[str, str]] = Counter()
    for subject in study.selected_subjects:
        for recording, name in subject.analysis_keys:
            analysis = subject.get_analyses(recording)[name]
            key = recording.task, analysis.condition[0] if analysis.condition else name
            analyses[key] = analysis
            trial_count = count_trials(recording, analysis, subject.trial_counts)
            max_trial_counts[key] = max(max_trial_counts[key], trial_count)
    has_several_tasks = len({task for task, _ in analyses}) > 1
    titles = {key: " ".join(key) if has_several_tasks else key[1] for key in sorted(analyses)}
    labels = make_default_labels(titles.values(), reserved=())
    lines = [
        "# Settings for cuvee. config/README.md lists them all.",
        f"bids_root: {_format_value(str(study.bids_root))}",
        f"output_dir: {_format_value(str(study.output_dir))}",
        "analyses:",
    ]
    for key, title in titles.items():
        analysis = analyses[key]
        comment = "" if analysis.segment_seconds else f"  # up to {max_trial_counts[key]} trials"
        settings = {"task": key[0]} | {k: getattr(analysis, k) for k in analysis.template_keys}
        lines.append(f"  {_format_value(labels[title])}:{comment}")
        lines += [f"    {name}: {_format_value(value)}" for name, value in settings.items()]
    return "\n".join([*lines, _FOOTER])
