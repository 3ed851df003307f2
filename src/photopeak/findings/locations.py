"""The locations that have a name and a code, and a reader's words for one."""

import re
from dataclasses import dataclass
from typing import get_args

from photopeak.anatomy import OR_THYROID, Lobe, Place, Side, Site
from photopeak.errors import RefusalError


class ChosenPlace(Place):
    """Where a reader says that a finding lies."""

    station: str | None = None
    """Of the IASLC map, such as "4R"."""


@dataclass(frozen=True)
class Location:
    site: Site
    form: str
    """{} is the side."""
    concept: str
    """The keyword of its SNOMED CT code in pydicom's dictionary."""
    side: Side | None = None
    """Where it can lie on one side only."""

    @property
    def has_sides(self) -> bool:
        return "{}" in self.form

    def on(self, side: Side) -> str:
        return self.form.format("" if side == "midline" else side).strip()


def _at(site: Site, concepts: dict[str, str], side: Side | None = None) -> list[Location]:
    return [Location(site, form, concept, side) for form, concept in concepts.items()]


_LUNG = {
    "{} upper lobe": "UpperLobeOfLung",
    "{} lower lobe": "LowerLobeOfLung",
    "{} lung": "Lung",
}
_NODES = {
    "{} supraclavicular": "SupraclavicularLymphNode",
    "{} upper mediastinal": "SuperiorMediastinalLymphNode",
    "{} lower mediastinal": "MediastinalLymphNode",
    "{} hilar": "HilarLymphNode",
    "{} cervical": "CervicalLymphNode",
    "{} axillary": "AxillaryLymphNode",
    "para-aortic": "AorticLymphNode",
    "{} iliac": "IliacLymphNode",
    "{} inguinal": "InguinalLymphNode",
}
_SPINE = {
    "spine": "Spine",
    "cervical spine": "CervicalSpine",
    "thoracic spine": "ThoracicSpine",
    "lumbar spine": "LumbarSpine",
}
_BONES = {
    "skull": "Skull",
    "sternum": "Sternum",
    "{} rib": "Rib",
    "{} scapula or clavicle": "ShoulderGirdleStructure",
    "{} pelvic bone": "BoneStructureOfPelvis",
    "{} humerus": "Humerus",
    "{} femur": "Femur",
}
_OTHERS = {
    "brain": "Brain",
    "head": "Head",
    "mouth or throat": "Pharynx",
    "{} salivary gland": "SalivaryGland",
    "thyroid": "Thyroid",
    "oesophagus": "Esophagus",
    "heart": "Heart",
    "{} chest wall": "ChestWall",
    "{} paraspinal tissue": "Back",
    "spleen": "Spleen",
    "stomach": "Stomach",
    "pancreas": "Pancreas",
    "bowel": "",
    "{} kidney": "Kidney",
    "bladder": "Bladder",
    "{} abdomen": "Abdomen",
    "{} abdominal wall": "Abdomen",
    "{} pelvis": "Pelvis",
    "{} shoulder": "Shoulder",
    "{} arm": "UpperLimb",
    "{} hip": "Hip",
    "{} thigh": "Thigh",
    "{} lower leg": "LowerLeg",
}
LOCATIONS = (
    *_at(Site.LUNG, _LUNG),
    Location(Site.LUNG, "{} middle lobe", "MiddleLobeOfRightLung", "right"),
    Location(Site.PLEURA, "{} pleura", "Pleura"),
    *_at(Site.NODE, _NODES),
    Location(Site.NODE, "aortopulmonary", "LymphNodeOfAortopulmonaryWindow", "left"),
    Location(Site.NODE, "subcarinal", "SubcarinalLymphNode", "midline"),
    Location(Site.LIVER, "liver", "Liver"),
    Location(Site.ADRENAL, "{} adrenal", "AdrenalGland"),
    *_at(Site.BONE, _SPINE, "midline"),
    *_at(Site.BONE, _BONES),
    *_at(Site.OTHER, _OTHERS),
)
_BY_WORDS = {one.on("midline"): one for one in LOCATIONS}


def _station(number: str, words: str, concept: str, side: Side | None) -> dict[str, Location]:
    return {number: Location(Site.NODE, words, concept, side)}


def _paired(number: int, words: str, concept: str) -> dict[str, Location]:
    right = _station(f"{number}R", "{} " + words, concept, "right")
    return right | _station(f"{number}L", "{} " + words, concept, "left")


STATIONS = {
    **_paired(1, "supraclavicular", "SupraclavicularLymphNode"),
    **_paired(2, "upper paratracheal", "UpperParatrachealLymphNode"),
    **_station("3a", "prevascular", "PrevascularRetrotrachealLymphNode", None),
    **_station("3p", "retrotracheal", "RetrotrachealLymphNode", None),
    **_paired(4, "lower paratracheal", "LowerParatrachealIncludingAzygousLymphNode"),
    **_station("5", "subaortic", "LymphNodeOfAortopulmonaryWindow", "left"),
    **_station("6", "para-aortic mediastinal", "LymphNodeOfAorticArch", "left"),
    **_station("7", "subcarinal", "SubcarinalLymphNode", "midline"),
    **_paired(8, "paraoesophageal", "EsophagealLymphNode"),
    **_paired(9, "pulmonary ligament", "LymphNodeOfThePulmonaryLigament"),
    **_paired(10, "hilar", "HilarLymphNode"),
    **_paired(11, "interlobar", "InterlobarLymphNodeOfTheLung"),
    **_paired(12, "lobar", "LobarLymphNodeOfTheLung"),
    **_paired(13, "segmental", "SegmentalLymphNodeOfTheLung"),
    **_paired(14, "subsegmental", "SubsegmentalLymphNodeOfTheLung"),
}
"""The IASLC map's."""

_LOBES: dict[str, Lobe] = {f"{one.replace('-', ' ')} lobe": one for one in get_args(Lobe)}
_SHORT = {
    short: words
    for words, lobe in _LOBES.items()
    for short in (lobe, "".join(word[0] for word in words.split()))
}
_STATION = re.compile(r"(?:station ?)?(\d+) ?([a-z]?)")


def location_of(location: str, lobe: Lobe | None, station: str | None) -> Location | None:
    """The named location that a finding has. A reader's own words have none."""
    if station:
        return STATIONS[station]
    return _parted(_SHORT[lobe] if lobe else location.removesuffix(OR_THYROID))[1]


def suggestions(site: Site) -> dict[str, str]:
    """What a reader may type for a site, each with any explanation."""
    sides: tuple[Side, ...] = ("right", "left")
    stations = STATIONS if site == Site.NODE else {}
    return {name: one.on(one.side or "midline") for name, one in stations.items()} | {
        one.on(one.side or side): "" for one in LOCATIONS if one.site == site for side in sides
    }


def chosen_place(typed: str, site: Site | None, side: Side) -> ChosenPlace:
    """The place that a reader's words name. What they leave open stays as `site` and `side`."""
    words = " ".join(typed.split())
    folded = _SHORT.get(words.casefold(), words.casefold())
    # A bare number may be a rib's or a vertebra's.
    if _STATION.fullmatch(folded) and (site != Site.BONE or folded.startswith("station")):
        return at_station(words, side)
    said, known = _parted(folded)
    if known:
        if said and known.side not in (None, said):
            raise RefusalError(
                f"There is no {folded}.", f"Give {known.on(known.side or side)}.", field="location"
            )
        side = known.side or said or side
        site, words = known.site, known.on(side)
    elif len(sides := set(get_args(Side)) & set(re.findall(r"\w+", folded))) == 1:
        (side,) = sides
    if site is None:
        raise RefusalError(f'"{words}" names no site.', "Choose the site first.", "missing", "site")
    return ChosenPlace(site=site, side=side, location=words, lobe=_LOBES.get(words))


def at_station(typed: str, side: Side) -> ChosenPlace:
    """The place of a node at a station, typed as "4R" or "station 4 r"."""
    match = _STATION.fullmatch(typed.strip().casefold())
    for name, known in STATIONS.items():
        if match and name.casefold() == "".join(match.groups()):
            side = known.side or side
            return ChosenPlace(site=Site.NODE, side=side, location=known.on(side), station=name)
    raise RefusalError(
        f'"{typed}" is not a station of the IASLC map.',
        f"Give one of: {', '.join(STATIONS)}.",
        field="station",
    )


def _parted(location: str) -> tuple[Side | None, Location | None]:
    first, _, rest = location.partition(" ")
    for side in get_args(Side):
        if first == side:
            return side, _BY_WORDS.get(rest)
    return None, _BY_WORDS.get(location)
