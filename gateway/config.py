"""The configuration file. conf/gateway.toml explains each key."""

from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, model_validator

from gateway.errors import GatewayError
from gateway.toml_files import RelativePath, Table


def _check_ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError(f"{title!r} is no AE title. Use 1 to 16 ASCII characters, no backslash.")
    return title


AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
AETitle = Annotated[str, AfterValidator(_check_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
DeviceChoice = Annotated[Literal["auto", "cuda", "cpu"], AnyCase]
ObjectKind = Literal["sc", "sr", "original"]


class Tls(Table):
    certificate: RelativePath
    key: RelativePath
    trusted: RelativePath
    """The certificates, or their authority, that the other side must present."""


class Caller(Table):
    ae_title: AETitle
    address: IPvAnyNetwork


class Listener(Table):
    ae_title: AETitle = "AI_GATEWAY"
    host: str = "127.0.0.1"
    port: Port = 11112
    callers: tuple[Caller, ...] = ()
    tls: Tls | None = None

    @model_validator(mode="after")
    def _wider_needs_callers(self) -> Self:
        if not self.callers and not _is_loopback(self.host):
            raise ValueError(
                f"host {self.host!r} reaches beyond this machine, so say who may call: "
                'add [[listener.callers]] with ae_title = "..." and address = "...".'
            )
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Destination(Table):
    ae_title: AETitle
    host: Annotated[str, Field(min_length=1)]
    port: Port
    send: tuple[Annotated[ObjectKind, AnyCase], ...] = ("sc", "sr")
    timeout_seconds: Positive = 30
    max_backoff_seconds: Positive = 60
    tls: Tls | None = None


class Route(Table):
    """An empty list matches anything, and so does a tag that the image lacks."""

    name: str
    pipeline: Annotated[Literal["chest_xray", "none"], AnyCase] = "chest_xray"
    modalities: tuple[str, ...] = ("CR", "DX", "RG", "SC", "OT")
    body_parts: tuple[str, ...] = ("chest", "thorax", "torax", "torace", "lung", "cxr")
    calling_ae_titles: tuple[AETitle, ...] = ()
    called_ae_titles: tuple[AETitle, ...] = ()
    min_age: Annotated[float, Field(ge=0)] = 18
    max_age: Positive | None = None
    quiet_seconds: Annotated[float, Field(ge=0, le=86_400)] = 2
    destinations: tuple[str, ...] | None = None
    """None is every destination."""


class Retention(Table):
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
    max_gb: Positive | None = None


class Limits(Table):
    min_free_mb: Annotated[int, Field(ge=0)] = 512
    max_object_mb: Annotated[int, Field(ge=1)] = 512
    max_images_per_study: Annotated[int, Field(ge=1)] = 20_000
    max_associations: Annotated[int, Field(ge=1, le=200)] = 32
    idle_seconds: Positive = 60
    analysis_seconds: Positive = 120


class Config(Table):
    data_dir: RelativePath = Field(default=Path("gateway-data"), validate_default=True)
    device: DeviceChoice = "auto"
    models_dir: RelativePath | None = None
    thresholds: RelativePath | None = None
    workers: Annotated[int, Field(ge=1, le=64)] = 2
    listener: Listener = Listener()
    destinations: dict[str, Destination] = Field(default_factory=dict)
    routes: Annotated[tuple[Route, ...], Field(min_length=1)] = (Route(name="chest_xray"),)
    retention: Retention = Retention()
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _routes_name_real_destinations(self) -> Self:
        for number, route in enumerate(self.routes, start=1):
            for name in set(route.destinations or ()) - set(self.destinations):
                raise ValueError(
                    f"routes[{number}].destinations: there is no {name!r}. Add "
                    f"[destinations.{name}], or choose from {sorted(self.destinations)}."
                )
        return self

    def kinds_for(
        self, names: Sequence[str] | None, *, originals: bool = False
    ) -> dict[str, tuple[ObjectKind, ...]]:
        """What each of the named destinations is to be sent. None names them all."""
        names = list(self.destinations) if names is None else names
        for name in set(names) - set(self.destinations):
            raise GatewayError(
                f"There is no destination {name!r}. Choose from {list(self.destinations)}."
            )
        extra: tuple[ObjectKind, ...] = ("original",) if originals else ()
        return {name: self.destinations[name].send + extra for name in names}

    @property
    def called_ae_titles(self) -> set[str]:
        aliases = (title for route in self.routes for title in route.called_ae_titles)
        return {self.listener.ae_title, *aliases}
