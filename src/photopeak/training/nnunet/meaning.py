"""What a model's inputs and labels are, and which way it looks: the plans say none of that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import AliasChoices, BaseModel, Field

from photopeak.anatomy import named_structures
from photopeak.errors import RefusalError
from photopeak.models import Image
from photopeak.training.nnunet.plans import Plans

PAIRS = ("SI", "AP", "LR")
PARTS = range(1, 6)
"""Of TotalSegmentator at 1.5 mm."""
_WORDS: dict[Image, str] = {"pet": r"pet|pt|suv\w*|fdg|psma", "ct": r"ct|ctres|hu"}
_TUMOUR = r"tumou?r|lesion|cancer|carcinoma|metasta|malignan|lymphoma|melanoma|gtv|\bt?mtv\b"
_NOT_TUMOUR = r"\b(non?|not|benign|normal)\b|nontumo"
_HIGHEST_MEAN_SUV = 100


@dataclass(frozen=True)
class Preset:
    """What is known of a published model."""

    name: str
    licence: str = "Its code is Apache-2.0. For the weights, see where you got them."
    orientation: str = ""
    images: tuple[Image, ...] = ()
    tumour_label: int | None = None
    part: int | None = None
    """Its number, if it is one of TotalSegmentator's five."""


# LION's runner and autoPET's own converter both use dicom2nifti, which writes LAS.
_LION = Preset("LION (FDG)", orientation="LAS", images=("pet",), tumour_label=11)
_LESION_TRACER = Preset("LesionTracer", orientation="LAS", images=("ct", "pet"), tumour_label=1)
_TOTAL = Preset("TotalSegmentator (1.5 mm)", orientation="RAS", images=("ct",))
# By the name of the data set, or of the trainer. The first that fits counts.
_PRESETS = {
    r"Dataset789_(Tumors|fdg)$": _LION,
    r"Dataset711_PSMA$": replace(_LION, name="LION (PSMA)", tumour_label=6),
    r"Dataset222_AutoPETIII": _LESION_TRACER,
    r"autoPET3_Trainer$": replace(_LESION_TRACER, name="{dataset} (LesionTracer's trainer)"),
    r"Dataset297_TotalSeg": replace(_TOTAL, name="TotalSegmentator (3 mm)"),
    r"Dataset298_TotalSeg": replace(_TOTAL, name="TotalSegmentator (6 mm)"),
    **{f"Dataset29{part}_TotalSeg": replace(_TOTAL, part=part) for part in PARTS},
}


def preset_of(names: Sequence[str], channels: int) -> Preset | None:
    """The published model that has one of these names, and as many channels."""
    for form, preset in _PRESETS.items():
        if len(preset.images) == channels and any(re.match(form, name, re.I) for name in names):
            return preset
    return None


class Dataset(BaseModel):
    channel_names: dict[int, str] = Field(
        min_length=1, validation_alias=AliasChoices("channel_names", "modality")
    )
    labels: dict[str, int | list[int]]
    regions_class_order: list[int] | None = None
    licence: object = Field(None, validation_alias=AliasChoices("licence", "license"))

    @property
    def foreground(self) -> dict[str, list[int]]:
        """Each name's labels, in the order of the file."""
        each = {
            k: [v] if isinstance(v, int) else v for k, v in self.labels.items() if k != "ignore"
        }
        return {name: values for name, values in each.items() if any(values)}

    @property
    def has_regions(self) -> bool:
        return any(len(values) > 1 for values in self.foreground.values())

    def scored_labels(self) -> list[tuple[int, str]]:
        """The label and the name of each output, the background's apart."""
        if self.has_regions:
            order = self.regions_class_order or []
            is_sound = len(order) == len(self.foreground)
            scored = list(zip(order, self.foreground, strict=False))
        else:
            scored = sorted({v[0]: name for name, v in self.foreground.items() if v}.items())
            is_sound = [label for label, _ in scored] == list(range(1, len(scored) + 1))
        if not (is_sound and scored and all(0 < label < 2**15 for label, _ in scored)):
            raise RefusalError(
                "The labels in dataset.json do not count up from 1, or lack their regions' order.",
                "Restore the file that the model had.",
                "damaged",
            )
        return scored


def images_of(dataset: Dataset, plans: Plans, preset: Preset, given: str | None) -> list[Image]:
    """What each channel is."""
    names = [name for _, name in sorted(dataset.channel_names.items())]
    listed = f"{len(names)} channel{'s' * (len(names) > 1)}, named {', '.join(names)}"
    advice = "Give {field} pet or ct for each, in order, as in ct,pet."
    if given:
        images = [_image_named(word) for word in re.split(r"[,\s]+", given.strip(", "))]
        if len(images) != len(names) or None in images:
            cause = f"The model has {listed}, which {given} does not fit."
            raise RefusalError(cause, advice, "invalid", "channels")
        return [image for image in images if image]
    images = [_image_named(name) for name in names]
    if preset.images:
        return [one for one in images if one] if set(images) == {"pet", "ct"} else [*preset.images]
    # A PET is often named CT, which gets it nnU-Net's clipping.
    is_like_suv = any(
        image == "ct" and seen and 0 <= seen.percentile_00_5 < 3 and 1 < seen.mean < 20
        for image, seen in zip(images, map(plans.intensities.get, range(len(names))), strict=True)
    )
    if None in images or len(set(images)) < len(images) or is_like_suv:
        cause = f"It is not plain what the model takes: dataset.json has {listed}."
        raise RefusalError(cause, advice, "ambiguous", "channels")
    return [image for image in images if image]


def _image_named(name: str) -> Image | None:
    words = re.findall(r"[a-z]+", name.lower())
    fits = [one for one, form in _WORDS.items() if any(re.fullmatch(form, w) for w in words)]
    return fits[0] if len(fits) == 1 else None


def check_is_suv(mean: float) -> None:
    """Refuses a model whose fixed scale for the PET cannot be SUV's."""
    if mean > _HIGHEST_MEAN_SUV:
        raise RefusalError(
            f"The model's PET is not in SUV: its mean in the training labels was {mean:.0f}.",
            "Import a model that was trained on SUV, or check {field}.",
            "not_applicable",
            "channels",
        )


def tumour_labels(dataset: Dataset, preset: Preset, given: Sequence[str]) -> tuple[int, ...]:
    """The labels that are tumour. `given` has their names or numbers."""
    named = dataset.foreground
    listed = ", ".join(f"{'+'.join(map(str, values))} {name}" for name, values in named.items())
    advice = f"Give {{field}} the tumour's name or number, once for each: {listed}."
    numbers = {str(label): [label] for label, _ in dataset.scored_labels()}
    known = {name.casefold(): values for name, values in named.items()} | numbers
    words = {name: re.sub(r"[\W_]+", " ", name.lower()) for name in named}
    fits = [n for n, w in words.items() if re.search(_TUMOUR, w) and not re.search(_NOT_TUMOUR, w)]
    if len(fits) != 1 and str(preset.tumour_label) in numbers:
        fits = [str(preset.tumour_label)]
    elif len(named) == 1 and not named_structures(dict(enumerate(named, 1))):
        fits = list(named)
    if not given and len(fits) != 1:
        raise RefusalError("It is not plain which label is tumour.", advice, "ambiguous", "label")
    chosen = set[int]()
    for word in given or fits:
        if word.casefold() not in known:
            raise RefusalError(f"The model has no label {word}.", advice, "missing", "label")
        chosen.update(label for label in known[word.casefold()] if str(label) in numbers)
    return tuple(sorted(chosen))


def organ_names(names: dict[int, str], changes: Sequence[str]) -> dict[int, str]:
    """The labels' names, after changes such as 5=liver. At least one must name a structure."""
    names, advice = dict(names), "Name each with {field}, as in 5=liver or lunge_l=lung_left."
    for change in changes:
        old, _, new = (word.strip() for word in change.partition("="))
        numbers = [n for n, name in names.items() if old.casefold() in (str(n), name.casefold())]
        if not numbers or not named_structures({1: new}):
            cause = (
                f"{new or change} names no structure." if numbers else f"There is no label {old}."
            )
            raise RefusalError(cause, advice, "invalid", "organ")
        names |= dict.fromkeys(numbers, new)
    if not named_structures(names):
        listed = ", ".join(f"{number} {name}" for number, name in list(names.items())[:12])
        cause = f"None of the model's labels names a structure that Photopeak uses: {listed}."
        raise RefusalError(cause, advice, "ambiguous", "organ")
    return names


def orientation_of(plans: Plans, preset: Preset, mirrored: Sequence[int], given: str | None) -> str:
    """The sides towards which the training files' three axes run, as nibabel names them."""
    code = (given or "").strip().upper()
    if given and (len(code) != 3 or not all(set(pair) & set(code) for pair in PAIRS)):
        advice = "Give {field} three letters, such as LPS, LAS or RAS."
        raise RefusalError(f"{given} is not an orientation.", advice, "invalid", "orientation")
    if plans.image_reader_writer.endswith("IOWithReorient"):
        if code not in ("", "RAS"):
            cause = f"The plans' {plans.image_reader_writer} turned every training file to RAS."
            raise RefusalError(cause, "Leave out {field}.", "conflict", "orientation")
        return "RAS"
    if code := code or preset.orientation or ("LPS" if {0, 1, 2} <= set(mirrored) else ""):
        return code
    raise RefusalError(
        "The model was not trained with mirroring on every axis, so it needs scans that run as "
        "its training files did, and its plans do not record how.",
        "Give {field} what nibabel.aff2axcodes says of one of those files, such as LPS or RAS.",
        "missing",
        "orientation",
    )
