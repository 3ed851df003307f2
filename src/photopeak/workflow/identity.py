"""Read one study, and check whose it is."""

from pathlib import Path

from photopeak.identity.check import Evidence, evidence_in_scan, judge
from photopeak.identity.headers import check_headers
from photopeak.identity.records import Identity
from photopeak.identity.verdicts import Recorded
from photopeak.imaging.dicom.reading import BodyScan, read_body_scan
from photopeak.imaging.options import ReadOptions
from photopeak.models.store import start_loading


def check_identity(
    path: str | Path, *, models: str | Path | None = None, options: ReadOptions = ReadOptions()
) -> Identity:
    """Check that a DICOM study's images fit its recorded sex, age and weight.

    It needs no CT, and no weight or dose. Input that cannot be used raises `RefusalError`.
    """
    folder = None if models is None else Path(models)
    start_loading(["landmarks", "identity"], folder)
    return identity_of(read_body_scan(Path(path), options), folder)


def identity_of(scan: BodyScan, models: Path | None) -> Identity:
    if scan.other_tracer:
        evidence = Evidence.blocked(f"{scan.other_tracer} The check is for FDG.")
    else:
        evidence = evidence_in_scan(scan.pet, scan.ct, models)
    return judge(evidence, Recorded.of(scan.info), check_headers(scan.pet_header, scan.ct_header))
