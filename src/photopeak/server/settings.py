"""A site's settings: `photopeak.toml`, with the command line's options on top."""

import tomllib
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from photopeak.errors import RefusalError

FILE_NAME = "photopeak.toml"


def _beside_the_settings(path: Path, info: ValidationInfo) -> Path:
    path = Path(info.context or "", path)
    if not path.exists():
        raise ValueError(f"there is nothing at {path}")
    return path


ExistingPath = Annotated[Path, AfterValidator(_beside_the_settings)]
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]
Port = Annotated[int, Field(ge=0, le=65535)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Caller(_Section):
    """Written as `10.1.2.3`, `10.1.0.0/16`, or for DICOM `PACS@10.1.2.3`."""

    ae_title: AeTitle | None
    network: IPv4Network | IPv6Network

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, text: object) -> dict[str, object]:
        title, _, network = str(text).rpartition("@")
        return {"ae_title": title or None, "network": ip_network(network.strip())}


class _Listener(_Section):
    host: str = "127.0.0.1"
    allow: tuple[Caller, ...] = ()
    certificate: ExistingPath | None = None
    key: ExistingPath | None = None
    """Unless it is in the certificate's file."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not self.is_loopback and not self.allow:
            raise ValueError(f"listening on {self.host} needs a list of allowed callers (`allow`)")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        return self

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or ip_address(self.host).is_loopback

    def admits(self, address: str, ae_title: str | None = None) -> bool:
        peer = ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        if not self.allow:
            return peer.is_loopback
        return any(peer in one.network and one.ae_title in (None, ae_title) for one in self.allow)


class Web(_Listener):
    port: Port = 8000


class Dicom(_Listener):
    port: Port = 11112
    ae_title: AeTitle = "PHOTOPEAK"
    authority: ExistingPath | None = None
    """If given, a caller must show a certificate that it signed."""
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    """How long a caller, the destination or the archive may keep us waiting."""

    @model_validator(mode="after")
    def _has_tls(self) -> Self:
        if self.authority and not self.certificate:
            raise ValueError("checking callers' certificates needs a certificate of our own")
        return self


class AnalysisSettings(_Section):
    settle_seconds: float = Field(default=20, ge=0)
    wait_minutes: float = Field(default=30, ge=0)
    """For a missing PET or CT."""
    limit_minutes: float = Field(default=15, gt=0, le=1440)
    prefer_pet: tuple[str, ...] = ()
    prefer_ct: tuple[str, ...] = ()
    models: ExistingPath | None = None


class Peer(_Section):
    """A DICOM node that we call."""

    ae_title: AeTitle
    host: str = Field(min_length=1)
    port: Port
    authority: ExistingPath | None = None
    """If given, calls use TLS, and the peer's certificate must be signed by it."""


class DestinationSettings(Peer):
    send: Literal["signed", "all"] = "signed"


class ArchiveSettings(Peer):
    retrieve: Literal["either", "get", "move"] = "either"


class Storage(_Section):
    keep_days: float | None = Field(default=None, gt=0)
    reserve_mb: float = Field(default=1000, ge=0)
    """Images are refused when less is free, so that reviews and results can still be saved."""


class Settings(_Section):
    web: Web = Web()
    dicom: Dicom = Dicom()
    analysis: AnalysisSettings = AnalysisSettings()
    destination: DestinationSettings | None = None
    archive: ArchiveSettings | None = None
    storage: Storage = Storage()


def load_settings(path: Path | None, options: dict[str, dict[str, Any]]) -> Settings:
    """`options` has the file's shape. Those that are None were not given."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        for section, given in options.items():
            given = {key: value for key, value in given.items() if value is not None}
            values[section] = values.get(section, {}) | given
        return Settings.model_validate(values, context=path and path.parent)
    except ValidationError as error:
        problem = "; ".join(
            f"{'.'.join(map(str, one['loc']))}: {one['msg'].removeprefix('Value error, ')}"
            for one in error.errors()
        )
    except (OSError, ValueError, TypeError) as error:
        problem = str(error)
    raise RefusalError(
        f"The settings cannot be used ({problem}).", f"Correct the options or {path or FILE_NAME}."
    )
