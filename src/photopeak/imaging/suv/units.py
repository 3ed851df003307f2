"""What a PET image's pixel values mean."""

from dataclasses import dataclass

from photopeak.imaging.dicom.header import Header, tag_name

PHILIPS_SUV_FACTOR = 0x70531000
PHILIPS_ACTIVITY_FACTOR = 0x70531009

# UCUM codes of DICOM's context groups 84 and 85, as units and SUV type.
_CODED_UNITS = {
    "bq/ml": ("BQML", ""),
    "g/ml{suvbw}": ("GML", "BW"),
    "{suvbw}g/ml": ("GML", "BW"),
    "g/ml{suvlbm}": ("GML", "LBM"),
    "g/ml{suvlbm(james128)}": ("GML", "LBMJAMES128"),
    "g/ml{suvlbm(janma)}": ("GML", "LBMJANMA"),
    "g/ml{suvibw}": ("GML", "IBW"),
    "cm2/ml{suvbsa}": ("CM2ML", "BSA"),
}


@dataclass(frozen=True)
class Mapping:
    """A real-world value mapping: from stored values to a known unit."""

    units: str
    suv_type: str
    slope: float
    intercept: float


def mappings(header: Header) -> list[Mapping]:
    found = []
    for item in header.items("RealWorldValueMappingSequence"):
        unit = item.first_item("MeasurementUnitsCodeSequence")
        code = (unit.text("CodeValue") or unit.text("LongCodeValue")).lower()
        slope, intercept = (item.number(f"RealWorldValue{key}") for key in ("Slope", "Intercept"))
        if code in _CODED_UNITS and slope is not None and slope >= 0:
            found.append(Mapping(*_CODED_UNITS[code], slope, intercept or 0.0))
    return sorted(found, key=lambda mapping: mapping.units != "BQML")


def governing_mapping(header: Header) -> Mapping | None:
    """Enhanced PET has no Units tag, and states its units in a mapping."""
    return None if header.text("Units") else next(iter(mappings(header)), None)


def units_of(header: Header) -> tuple[str, str]:
    """The units and the SUV type, in the terms of tags (0054,1001) and (0054,1006)."""
    if mapping := governing_mapping(header):
        return mapping.units, mapping.suv_type
    units = header.text("Units") or header.text("RescaleType")
    return _CODED_UNITS.get(units.lower(), (units.upper(), header.text("SUVType").upper()))


def units_problem(header: Header) -> str:
    """Why SUV cannot be had from these units; empty if it can."""
    units, _ = units_of(header)
    has_factor = any(
        header.text(tag).strip("0. ") for tag in (PHILIPS_SUV_FACTOR, PHILIPS_ACTIVITY_FACTOR)
    )
    if units in ("BQML", "GML", "CM2ML") or (units == "CNTS" and has_factor):
        return ""
    if units == "CNTS":
        return f"{tag_name('Units')} is CNTS, with no Philips scale factor to give SUV"
    return f"{tag_name('Units')} is {units or 'missing'}, which cannot give SUV"
