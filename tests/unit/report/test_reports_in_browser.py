"""The layout of the reports and the 3D viewer, in Chromium."""

import re

import numpy as np
import pytest
from support.browser import WEBGL_FLAGS, open_report
from support.reports import PATIENTS_PREFIX, PLACEHOLDER_TEXT, SOUND
from support.workflow import read_report_text

from cuvee.derivatives import paths
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays

GET_IMAGE_WIDTHS = "(images) => images.map((image) => image.naturalWidth && image.offsetWidth)"
GET_CAMERA_POSITION = "Object.values(document.getElementById('scene').layout.scene.camera.eye)"
# The time label, and the vertices that are not grey.
GET_FRAME = """[
    document.querySelector("output").value,
    document.getElementById("scene").data.flatMap((mesh) => mesh.vertexcolor)
        .flatMap((color, vertex) => new Set(color.match(/\\d+/g)).size > 1 ? [vertex] : []),
]"""


@pytest.mark.parametrize("name", ["sub-01.html", paths.INDEX, f"{PATIENTS_PREFIX}report.html"])
@pytest.mark.parametrize("viewport_width", [360, 1280])
def test_reports_fit_the_viewport_and_keep_their_figures_without_webgl(demo, name, viewport_width):
    with open_report(demo / name, viewport_width) as page:
        for launcher in page.locator(".viewer-launcher").all()[:1]:
            launcher.locator("button").click()
            page.get_by_text("no WebGL").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == viewport_width
        assert min(page.locator("img").evaluate_all(GET_IMAGE_WIDTHS)) > 60
    assert PLACEHOLDER_TEXT not in read_report_text(demo / name)


def test_viewer_rotates_and_steps_through_the_saved_map(demo):
    with open_report(demo / "sub-01.html", 500, WEBGL_FLAGS) as page:
        section = page.locator("section", has_text=re.compile(r"^\s*sound"))
        section.locator(".viewer-launcher button").first.click()
        page.wait_for_selector("#time:focus")
        frames, initial_camera = [page.evaluate(GET_FRAME)], page.evaluate(GET_CAMERA_POSITION)
        page.wait_for_timeout(600)  # plotly.js locks the camera for 500 ms after each redraw
        page.hover("#scene")
        canvas = page.locator("#scene canvas").bounding_box()
        page.mouse.down()  # without a mouseup event, as after a touch
        # Drag downwards too: with inertia, a horizontal drag alone may rotate by 360 degrees.
        x, y = canvas["x"] + 0.8 * canvas["width"], canvas["y"] + 0.9 * canvas["height"]
        page.mouse.move(x, y, steps=3)
        page.set_viewport_size({"width": 700, "height": 900})
        page.wait_for_function("document.querySelector('#scene canvas').offsetWidth > 600")
        page.press("#time", "ArrowRight")
        page.locator("output", has_not_text=frames[0][0]).wait_for()
        frames.append(page.evaluate(GET_FRAME))
        camera_shift = np.subtract(page.evaluate(GET_CAMERA_POSITION), initial_camera)
        assert np.linalg.norm(camera_shift) > 0.2  # the redraw keeps the rotation
        page.mouse.up()
        page.click("#close")
        views = section.locator(".views").first.bounding_box()
        assert min(canvas["width"], views["width"]) > 400
    maps = MorphedMapArrays.load(demo / SOUND.paths["maps.npz"])
    time_labels = [f"{1e3 * time:g} ms" for time in maps.times.round(4)]
    for label, vertices in frames:
        is_visible = maps.detected[:, time_labels.index(label)] >= 0.1 * float(maps.detected.max())
        assert vertices == np.flatnonzero(is_visible).tolist() != []
