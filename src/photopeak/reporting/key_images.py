"""Pictures that stand alone: a summary with the MIP, then each finding in three planes."""

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from photopeak.findings import Analysis
from photopeak.pages import as_image
from photopeak.reporting import mip, views, wording
from photopeak.reporting.page import selection

_WIDTH, _TILE = 1200, 400
_MIP_SIZE = (600, 760)
_TEXT_PIXELS, _LINE_PIXELS, _LINE_LETTERS = 18, 26, 116
_WHITE, _GREY, _RED, _AMBER = "#ffffff", "#aab2bd", "#e0352b", "#f0a020"
_FOOTER = "Photopeak. Research software, not a medical device."

Line = tuple[str, str]
"""Text and its colour."""


def key_images(analysis: Analysis) -> list[Image.Image]:
    """The summary, then one for each of `views.pictured`. None names the patient."""
    result = analysis.result
    alerts = [(wording.alert_line(alert), _AMBER) for alert in result.alerts]
    footer = (f"{wording.standing(result)} {_FOOTER}", _GREY)
    heading = [(f"{wording.verdict(result)}.", _WHITE), *alerts]
    scale = (f"MIP from the front and from the left; black at SUV {mip.BLACK_AT_SUV:g}.", _GREY)
    below_mips = [scale, *((line, _GREY) for line in selection(result)), footer]
    pictures = [_captioned(heading, _mips(analysis), below_mips)]
    middle_mm = np.mean((analysis.study.ct or analysis.study.pet).grid.bounds_mm, axis=0)
    for finding in views.pictured(result):
        centre_mm = np.array([*middle_mm[:2], finding.peak_lps_mm[2]])
        shown = views.finding_views(analysis, finding, centre_mm)
        heading = [(wording.finding_line(finding), _WHITE), *alerts]
        below = "its widest part" if shown[1:] else "PET alone"
        scale = (
            f"Fused at its hottest voxel; below, {below}. SUV 0 to {shown[0].top_suv:g}.",
            _GREY,
        )
        pictures.append(_captioned(heading, _planes(shown), [scale, footer]))
    return pictures


def _mips(analysis: Analysis) -> Image.Image:
    mips = mip.mips_of(analysis, (0, 90))
    zoom = min(np.divide(_MIP_SIZE, mips[0].size_mm))
    width, height = (round(zoom * length) for length in mips[0].size_mm)
    sheet = Image.new("RGB", (_WIDTH, height), _WHITE)
    draw = ImageDraw.Draw(sheet)
    for column, (one, sides) in enumerate(zip(mips, ("RL", "AP"), strict=True)):
        corner = np.array([round((column + 0.5) * _MIP_SIZE[0] - width / 2), 0])
        sheet.paste(as_image(one.picture).resize((width, height)), (int(corner[0]), 0))
        _letter_sides(draw, (column * _MIP_SIZE[0], 0, _MIP_SIZE[0], height), sides)
        for finding in (each for each in analysis.result.listed if each.id in one.rings):
            ring, colour = one.rings[finding.id], _AMBER if finding.status == "review" else _RED
            centre, radii = corner + zoom * np.array(ring.centre), zoom * np.array(ring.radii)
            draw.ellipse([*centre - radii, *centre + radii], outline=colour, width=2)
            if ring.number_at:
                place = tuple(corner + zoom * np.array(ring.number_at))
                font = _font().font_variant(size=min(_TEXT_PIXELS, zoom * mip.LETTER_MM))
                draw.text(place, str(finding.id), colour, font, "mm", stroke_width=0.5)
    return sheet


def _planes(shown: list[views.Views]) -> Image.Image:
    (fused, pet, *_), *others = (
        np.vsplit(np.asarray(one.sheet), len(views.LAYERS)) for one in shown
    )
    rows = np.vstack([fused, others[0][0] if others else pet])
    sheet = Image.fromarray(rows).resize((_WIDTH, 2 * _TILE))
    draw = ImageDraw.Draw(sheet)
    for column, plane in enumerate(views.PLANES):
        _letter_sides(draw, (column * _TILE, 0, _TILE, _TILE), plane.sides)
    return sheet


def _letter_sides(draw: ImageDraw.ImageDraw, box: tuple[int, int, int, int], letters: str) -> None:
    left, top, width, height = box
    places = ((12, height / 2), (width - 12, height / 2), (width / 2, 14), (width / 2, height - 14))
    for letter, (x, y) in zip(letters, places, strict=False):
        place = (left + x, top + y)
        draw.text(place, letter, _WHITE, _font(), "mm", stroke_width=2, stroke_fill="#000000")


def _captioned(above: Sequence[Line], picture: Image.Image, below: Sequence[Line]) -> Image.Image:
    parts = (_text(above), picture, _text(below))
    return Image.fromarray(np.vstack([np.asarray(part) for part in parts]))


def _text(paragraphs: Sequence[Line]) -> Image.Image:
    lines = [
        (line, colour) for text, colour in paragraphs for line in textwrap.wrap(text, _LINE_LETTERS)
    ]
    block = Image.new("RGB", (_WIDTH, 20 + _LINE_PIXELS * len(lines)))
    for row, (line, colour) in enumerate(lines):
        ImageDraw.Draw(block).text((14, 12 + row * _LINE_PIXELS), line, colour, _font())
    return block


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Pillow's own font lacks most accents and signs."""
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, _TEXT_PIXELS)
