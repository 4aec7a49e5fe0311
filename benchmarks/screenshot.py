"""Take a screenshot of the first result in a subject's report, with Chromium, for the README.

    snakemake --config bids_root=eeglab-visual output_dir=OUT \\
        'analyses={n1: {condition: square, window: [0.15, 0.3]}}'
    python benchmarks/screenshot.py OUT/sub-01.html docs/result.png
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

FIRST_RESULT_STYLE = """<style>
body > :not(#result1), .viewer-launcher, .note { display: none }
h2 { border: 0; margin: 0 }
</style>"""
MINIMAL_REPORT = '<h1>sub-01</h1><section id="result1"><h2 style="color: red">n1</h2></section>'
MARGIN_PIXELS = 24


def render_first_result(report_html: str) -> Image.Image:
    with TemporaryDirectory() as directory:
        html_path, png_path = Path(directory, "report.html"), Path(directory, "screenshot.png")
        html_path.write_text(report_html + FIRST_RESULT_STYLE, "utf-8")
        options = "--headless --no-sandbox --force-device-scale-factor=1.5 --window-size=1060,1400"
        command = ["chromium", *options.split(), f"--screenshot={png_path}", html_path.as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        image = Image.open(png_path).convert("RGB")
    content_box = ImageOps.invert(image).getbbox()
    return ImageOps.expand(image.crop(content_box), MARGIN_PIXELS, "white")


def quantize_image(image: Image.Image) -> Image.Image:
    palette = image.quantize(192, Image.Quantize.MAXCOVERAGE)  # keeps the rare, bright colours
    greys = bytes(grey for grey in (*range(0, 248, 4), 255) for _ in "rgb")
    palette.putpalette(greys + bytes(palette.getpalette()))
    return image.quantize(palette=palette, dither=Image.Dither.NONE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, nargs="?")
    parser.add_argument("output", type=Path, nargs="?", default=Path("result.png"))
    parser.add_argument("--tiny", action="store_true", help="use a built-in minimal report")
    args = parser.parse_args()
    if not (args.tiny or args.report):
        parser.error("report is required without --tiny")
    report_html = MINIMAL_REPORT if args.tiny else args.report.read_text("utf-8")
    quantize_image(render_first_result(report_html)).save(args.output, optimize=True)


if __name__ == "__main__":
    main()
