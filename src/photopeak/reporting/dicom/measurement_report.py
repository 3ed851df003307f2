"""A structured report by TID 1500: each lesion's measurements, a summary, and the references.

3D Slicer pairs measurement groups with segments by position, and takes its table's columns from
the first. So there is one group for each segment and no other, and all have the same measurements.
"""

from collections.abc import Iterable
from typing import Any

from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from photopeak.anatomy import Site
from photopeak.findings import Result
from photopeak.quantify import Reference
from photopeak.reporting import wording
from photopeak.reporting.dicom.segments import Segment
from photopeak.reporting.dicom.source import DISCLAIMER, MAKER, Source
from photopeak.reporting.edition import Edition
from photopeak.version import VERSION

_SUV = codes.UCUM.StandardizedUptakeValueBodyWeight
_SUL = codes.UCUM.StandardizedUptakeValueLeanBodyMassJanma
_ML, _GRAM = Code("ml", "UCUM", "milliliter"), Code("g", "UCUM", "gram")
_MM = codes.UCUM.Millimeter
_PEAK = codes.DCM.PeakValueWithinROI
_QUANTITIES = (
    (codes.DCM.Suvbw, _SUV, codes.SCT.Maximum),
    (codes.DCM.Suvbw, _SUV, codes.SCT.Mean),
    (codes.DCM.Suvbw, _SUV, _PEAK),
    (codes.DCM.SuvlbmJanma, _SUL, _PEAK),
    (codes.DCM.MetabolicVolume, _ML, None),
    (codes.DCM.TotalLesionGlycolysis, _GRAM, None),
    (codes.SCT.LongAxis, _MM, None),
    (codes.SCT.ShortAxis, _MM, None),
)
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_REFERENCE_REGION = Code("C94970", "NCIt", "Reference Region")
_DEVICE_UID = uid.generate_uid(entropy_srcs=[MAKER])


def measurement_report(
    source: Source,
    result: Result,
    segments: list[Segment],
    segmentation: Dataset | None,
    edition: Edition,
) -> Dataset:
    groups, others = [], []
    for segment, measurements in zip(segments, _measurements(segments), strict=True):
        if segmentation and segment.number:
            groups += _group(source, result, segment, segmentation, measurements)
        else:
            name = sr.TextContentItem(
                codes.DCM.TrackingIdentifier, segment.label, "HAS OBS CONTEXT"
            )
            others.append(_container(codes.SCT.Lesion, [name], *measurements))
    references = result.references
    regions = ((codes.SCT.Liver, references.liver), (codes.SCT.Aorta, references.blood_pool))
    others += (_reference(site, reference) for site, reference in regions if reference)
    sections = (
        (codes.DCM.ImagingMeasurements, groups),
        (_EVALUATIONS, _summary(result, edition)),
        (codes.LN.Findings, others),
    )
    images = [source.stand_in(*uids) for uids in source.instances]
    signature = result.signature
    report = sr.ComprehensiveSR(
        evidence=[*images, segmentation] if segmentation else images,
        record_evidence=False,
        content=_root([_container(name, items) for name, items in sections if items]),
        series_instance_uid=uid.generate_uid(),
        series_number=9002,
        sop_instance_uid=uid.generate_uid(),
        instance_number=1,
        is_complete=True,
        is_final=signature is not None,
        is_verified=signature is not None,
        verifying_observer_name=f"{signature.reader}^" if signature else None,
        verifying_organization=source.text("InstitutionName").replace("\\", " ")[:64]
        or "Not recorded",
        previous_versions=edition.predecessors or None,
    )
    if signature:
        report.VerifyingObserverSequence[0].VerificationDateTime = f"{signature.at:%Y%m%d%H%M%S%z}"
    return report


def _root(sections: list[sr.ContentItem]) -> Any:
    """highdicom's own `MeasurementReport` cannot be without a measurement group."""
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, name=MAKER, model_name=MAKER)
    procedure = codes.LN.PETUnspecifiedBodyRegion
    root: Any = sr.ContainerContentItem(codes.DCM.PETMeasurementReport, template_id="1500")
    root.ContentSequence = [
        *sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE),
        *sr.ObserverContext(codes.DCM.Device, device),
        sr.CodeContentItem(codes.DCM.ProcedureReported, procedure, "HAS CONCEPT MOD"),
        *sections,
    ]
    return root


def _container(name: Code, *parts: Iterable[Any]) -> Any:
    container: Any = sr.ContainerContentItem(name, False, relationship_type="CONTAINS")
    container.ContentSequence = [item for part in parts for item in part]
    return container


def _summary(result: Result, edition: Edition) -> list[sr.ContentItem]:
    """Has no measurement, so that adding up a report's volumes counts each lesion once."""
    if any(one.site == Site.LUNG for one in result.lesions):
        presence = codes.SCT.Present
    else:
        is_doubtful = result.review_foci or result.alerts or not result.is_searched
        presence = codes.SCT.Undetermined if is_doubtful else codes.SCT.Absent
    in_the_lung: Any = sr.CodeContentItem(codes.SCT.Lesion, presence, "CONTAINS")
    in_the_lung.ContentSequence = [sr.FindingSite(codes.SCT.Lung)]
    conclusion, *details = wording.report_lines(result, in_full=True)
    comments = (edition.statement, *details, *result.notes, DISCLAIMER)
    texts = [(codes.DCM.Conclusion, conclusion)]
    if result.follow_up and result.follow_up.response:
        texts.append((codes.DCM.ResponseEvaluationMethod, "PERCIST 1.0"))
        texts.append((codes.DCM.CurrentResponse, result.follow_up.response))
    texts += [(codes.DCM.Comment, line) for line in comments if line]
    return [
        in_the_lung,
        *(
            sr.TextContentItem(name, text.replace("×", "x").replace("≥", ">="), "CONTAINS")
            for name, text in texts
        ),
    ]


def _measurements(segments: list[Segment]) -> list[list[sr.Measurement]]:
    """For each segment, the quantities that all of them have."""
    rows = [
        (m.suv_max, m.suv_mean, m.suv_peak, m.sul_peak, m.volume_ml, m.tlg_g, *m.size_mm[:2])
        for m in (segment.finding for segment in segments)
    ]
    known = [n for n in range(len(_QUANTITIES)) if all(row[n] is not None for row in rows)]
    return [[_measurement(row[n] or 0.0, *_QUANTITIES[n]) for n in known] for row in rows]


def _group(
    source: Source,
    result: Result,
    segment: Segment,
    segmentation: Dataset,
    measurements: list[sr.Measurement],
) -> list[Any]:
    assert segment.number is not None
    versions = result.versions
    parameters = [f"Outline: {segment.method.replace('≥', '>=')}"]
    parameters += [f"Model {task}: {one}" for task, one in versions.items() if task != "photopeak"]
    images = {source.planes[index].uids for index in segment.slices}
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(segment.tracking_uid, segment.label),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            segment.number,
            source_images=[sr.SourceImageForSegmentation(*uids) for uids in sorted(images)],
        ),
        finding_category=codes.SCT.MorphologicallyAbnormalStructure,
        finding_type=codes.SCT.Lesion,
        finding_sites=[sr.FindingSite(region, segment.side) for region in segment.regions] or None,
        algorithm_id=sr.AlgorithmIdentification(MAKER, VERSION, parameters),
        measurements=measurements,
    )
    return list(group)


def _reference(site: Code, reference: Reference) -> Any:
    return _container(
        _REFERENCE_REGION,
        [sr.FindingSite(site)],
        _measurement(reference.suv_mean, codes.DCM.Suvbw, _SUV, codes.SCT.Mean),
        _measurement(reference.suv_sd, codes.DCM.Suvbw, _SUV, codes.SCT.StandardDeviation),
    )


def _measurement(value: float, name: Code, unit: Code, derivation: Code | None) -> sr.Measurement:
    return sr.Measurement(name, round(value, 4), unit, derivation=derivation)
