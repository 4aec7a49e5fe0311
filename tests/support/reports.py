"""The demo's files that the report tests use, and functions to edit and render them."""

import base64
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from cuvee.bids.recording_id import RecordingId
from cuvee.bids.tables import read_json
from cuvee.derivatives import paths
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.derivatives.status import Status, StatusRow
from cuvee.planning.groups import GroupKey
from cuvee.report.index import write_index
from cuvee.report.inputs import IndexContent

RECORDING = RecordingId.from_stem("sub-01/eeg/sub-01_task-demo")
SOUND = AnalysisFiles(RECORDING, "sound", "evoked", paths.TEMPLATE, RECORDING)
GROUP_PREFIX = "group/task-demo_desc-sound_"
PATIENTS_PREFIX = "group/task-demo_desc-patients_"
PLACEHOLDER_TEXT = "could not be shown"
MARKUP_TEXT = """</script><b id=injected>{{ 7 * 7 }} $a_$ "é' &amp;"""


def decode_images(html):
    """Return the embedded images as RGB arrays."""
    payloads = re.findall(r"data:image/\w+;base64,([^\"]+)", html)
    images = [Image.open(io.BytesIO(base64.b64decode(payload))) for payload in payloads]
    return [np.asarray(image.convert("RGB"), int) for image in images]


def edit_json(path, **values):
    Path(path).write_text(json.dumps(read_json(Path(path)) | values))


def render_index(output_dir, **overrides):
    """Write the index of `SOUND` and its group, and return its HTML."""
    content = IndexContent(
        title="A study",
        status_rows=[StatusRow("sub-01", "n/a", Status.OK)],
        quality_rows=[],
        analyses=[SOUND],
        reported_subjects={"sub-01"},
        groups=[GroupKey("demo", "sound")],
        group_messages=[],
    )
    write_index(output_dir, replace(content, **overrides))
    return (output_dir / paths.INDEX).read_text("utf-8")
