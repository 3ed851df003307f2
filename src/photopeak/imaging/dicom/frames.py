"""One file's header, as the 2D frames that it holds. No pixels are read."""

import io
import zlib
from dataclasses import dataclass
from typing import IO, BinaryIO, cast

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.elements import HeaderParser, Parsed
from photopeak.imaging.dicom.files import File
from photopeak.imaging.dicom.header import Header, tag_name
from photopeak.imaging.limits import MAX_DEFLATED_FILE_BYTES, MAX_IMAGE_SIDE, check_voxel_count

_MODALITIES = {
    uid.CTImageStorage: "CT",
    uid.EnhancedCTImageStorage: "CT",
    uid.LegacyConvertedEnhancedCTImageStorage: "CT",
    uid.PositronEmissionTomographyImageStorage: "PT",
    uid.EnhancedPETImageStorage: "PT",
    uid.LegacyConvertedEnhancedPETImageStorage: "PT",
}
_META_START = 132
_SMALL_BYTES = 600_000
_RLE_BEST_RATIO = 64
_PRIVATE_GROUPS_KEPT = (0x0009, 0x0071, 0x7053)
"""Private groups are most of a header. Those of GE's, Siemens's and Philips's PET bear on SUV."""


@dataclass(frozen=True, eq=False)
class Frame(Header):
    index: int
    """Its place among the file's frames."""
    count: int
    """The file's frames."""
    syntax: uid.UID
    pixels_at: int | None
    """Where the pixel element starts, if it can be read straight from the file."""
    scan_modality: str
    """CT or PT for a scan's own image; empty for a screenshot, a report and the like."""


@dataclass(frozen=True, eq=False)
class Reject:
    """A file that gives no slice. Its refusal stands only if a series in use may lack one."""

    file: File
    refusal: RefusalError
    header: Header
    """With no tags, if none could be read."""
    is_intact: bool = False


def read_frames(file: File) -> list[Frame]:
    """The file's frames; none if it is not DICOM."""
    frames = frames_or_reject(file, HeaderParser())
    if isinstance(frames, Reject):
        raise frames.refusal
    return frames


def frames_or_reject(file: File, parser: HeaderParser) -> list[Frame] | Reject:
    """As `read_frames`, but a damaged file is given back with what could be read of it."""
    header = Header(file, ())
    try:
        with file.open() as stream:
            if not is_dicom(file, stream):
                return []
            # pydicom asks for its position at each element, which on a file is a system call.
            start = stream.read(_SMALL_BYTES)
            is_small = len(start) < _SMALL_BYTES
            content = io.BytesIO(start) if is_small else stream
            parsed = parser.parse(content)
            header = Header(file, (parsed.dataset(parsed.elements), Dataset(parsed.meta)))
            return _frames_of(header, parsed, content, len(start) if is_small else file.size)
    except RefusalError as refusal:
        return Reject(file, refusal.with_traceback(None), header)
    except Exception as error:  # pydicom and zipfile raise many kinds on garbled bytes
        return Reject(file, file.damaged(error), header)


def is_dicom(file: File, stream: IO[bytes]) -> bool:
    """Whether it begins as DICOM does. What is left of a failed copy is refused."""
    start = stream.read(1024)
    stream.seek(0)
    # Old archives leave out the preamble, and begin with an early tag of group 2 or 8.
    has_uid = b"1.2.840.10008" in start
    bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0" and has_uid
    if start[128:_META_START] == b"DICM" or bare:
        if uid.DeflatedExplicitVRLittleEndian.encode() in start:
            _check_inflated_size(file, stream)
        return True
    if file.has_dicom_ending and not start.strip(b"\0").strip(b"DIC"):
        raise file.damaged("it is empty, or holds only zeros")
    if has_uid and start[_META_START : _META_START + 2] == b"\2\0":
        raise file.damaged("its DICM prefix is garbled")
    return False


def scan_modality_of(header: Header) -> str:
    classes = (header.text("SOPClassUID"), header.text("MediaStorageSOPClassUID"))
    return next((_MODALITIES[uid.UID(c)] for c in classes if c in _MODALITIES), "")


def _check_inflated_size(file: File, stream: IO[bytes]) -> None:
    """pydicom inflates such a file whole, whatever its size."""
    binary = cast(BinaryIO, stream)
    read_preamble(binary, force=True)
    meta = read_dataset(binary, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    is_deflated = meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while is_deflated and (chunk := stream.read(io.DEFAULT_BUFFER_SIZE)):
        size += len(inflater.decompress(chunk))
        if size > MAX_DEFLATED_FILE_BYTES:
            raise RefusalError(
                f"{file.name} inflates to over {MAX_DEFLATED_FILE_BYTES // 10**9} GB.",
                "Export it in another transfer syntax.",
                "too_large",
            )
    stream.seek(0)


def _frames_of(header: Header, parsed: Parsed, stream: IO[bytes], size: int | None) -> list[Frame]:
    file = header.file
    syntax = uid.UID(
        header.text("TransferSyntaxUID")
        or (uid.ImplicitVRLittleEndian if parsed.is_implicit else uid.ExplicitVRLittleEndian)
    )
    pixels_at = stream.tell()
    is_deflated = syntax == uid.DeflatedExplicitVRLittleEndian
    element_start = b"" if is_deflated else stream.read(6)
    is_cut_short = not is_deflated and not element_start
    is_plain = syntax in uid.UncompressedTransferSyntaxes and not is_deflated
    modality = scan_modality_of(header)
    if is_cut_short and not parsed.elements:
        raise file.damaged("it ends inside its header")
    if is_cut_short and modality:
        raise file.damaged("it ends before its pixels")
    kept = parsed.dataset(
        {
            tag: element
            for tag, element in parsed.elements.items()
            if not tag & 0x10000 or (modality == "PT" and tag >> 16 in _PRIVATE_GROUPS_KEPT)
        }
    )
    shared = _groups(header.first_item("SharedFunctionalGroupsSequence")) if modality else ()
    per_frame = header.items("PerFrameFunctionalGroupsSequence") if modality else []
    if modality:
        # A run-length stream is the only compressed one whose size has a floor.
        ratio = 1 if is_plain else _RLE_BEST_RATIO if syntax == uid.RLELossless else None
        values_at = pixels_at + (12 if element_start[4:] in (b"OB", b"OW") else 8)
        room = (size - values_at) * ratio if size and ratio else None
        _check_promise(header, max(len(per_frame), 1), room)
    return [
        Frame(
            file=file,
            scopes=(*own, *shared, kept),
            index=index,
            count=max(len(per_frame), 1),
            syntax=syntax,
            pixels_at=pixels_at if is_plain else None,
            scan_modality=modality,
        )
        for index, own in enumerate([_groups(frame) for frame in per_frame] or [()])
    ]


def _check_promise(header: Header, count: int, room_bytes: int | None) -> None:
    """Refuses a header that promises more pixels than the limits allow or the file can hold."""
    if (header.hint("NumberOfFrames") or count) != count:
        groups = tag_name("PerFrameFunctionalGroupsSequence")
        raise header.invalid("NumberOfFrames", f"is not the {count} that {groups} describes")
    rows, columns, bits = (
        int(header.hint(key) or 0) for key in ("Rows", "Columns", "BitsAllocated")
    )
    if max(rows, columns) > MAX_IMAGE_SIDE:
        raise RefusalError(
            f"{header.file.name} has {rows:,} x {columns:,} pixels by {tag_name('Rows')} and "
            f"{tag_name('Columns')}, over the limit of {MAX_IMAGE_SIDE:,} a side.",
            "Export a coarser reconstruction.",
            "too_large",
        )
    check_voxel_count((count, rows, columns), header.file.name)
    if room_bytes is not None and room_bytes < count * rows * columns * bits // 8:
        raise header.invalid(
            "PixelData", f"is too short for {count} frame(s) of {rows} x {columns} x {bits} bits"
        )


def _groups(functional_groups: Header) -> tuple[Dataset, ...]:
    """Each macro's item, and then the sequences themselves, as scopes to search."""
    macros = (
        functional_groups.first_item(tag)
        for scope in functional_groups.scopes
        for tag in list(scope.keys())
        if not tag.is_private and tag != Tag("DerivationImageSequence")
    )
    return (*(scope for macro in macros for scope in macro.scopes), *functional_groups.scopes)
