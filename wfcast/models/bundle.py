"""The model bundle: a folder with safetensors weights and a JSON card. Loading it runs no code."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from safetensors.torch import load_file, save
from torch import nn

from wfcast.arguments import PathLike, as_path, several
from wfcast.errors import WfcastError
from wfcast.files import atomic, sha256_of, to_json, write_json

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
BUILTIN = "builtin"
CARD = "card.json"
# The kinds of model.
NEXT_DAY, OUTLOOK = "next-day", "outlook"


@dataclass(kw_only=True)
class Card:
    """What every model says of itself. Each kind of model adds what rebuilds its network and inputs."""

    kind: str = ""
    name: str
    architecture: str
    knows: str = ""
    simulated: bool = False
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    weights_sha256: str = ""
    format_version: int = FORMAT_VERSION


SomeCard = TypeVar("SomeCard", bound=Card)
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Bundle:
    """A reference to a stored model, cheap to hand to a worker."""

    path: Path
    weights_sha256: str
    stored: dict[str, Any] = field(compare=False, repr=False)

    @classmethod
    def open(cls, model: PathLike = BUILTIN) -> "Bundle":
        path = Path(__file__).parent / BUILTIN if model == BUILTIN else as_path(model).resolve()
        try:
            stored = json.loads((path / CARD).read_text(encoding="utf-8-sig"))
            if stored["format_version"] > FORMAT_VERSION:
                raise WfcastError(f"The model {path} was written by a newer wfcast. Upgrade to use it.")
            if stored["kind"] not in (NEXT_DAY, OUTLOOK):
                raise ValueError(f"{stored['kind']!r} is no kind of model")
            if missing := {of.name for of in fields(Card)} - stored.keys():
                raise ValueError(f"it lacks {', '.join(sorted(missing))}")
            return cls(path, str(stored["weights_sha256"]), stored)
        except (FileNotFoundError, NotADirectoryError):
            raise WfcastError(
                f"There is no model at {path}. Give a folder that `wfcast train` wrote, or {BUILTIN}."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise WfcastError(f"{path / CARD} is damaged ({error}). Copy or train the model again.") from None

    @property
    def kind(self) -> str:
        return str(self.stored.get("kind"))

    @property
    def label(self) -> str:
        return f"{self.stored.get('name')} ({self.weights_sha256[:12]})"

    def card(self, card_type: type[SomeCard]) -> SomeCard:
        if self.kind != card_type.kind:
            raise WfcastError(f"{self.path} is a {self.kind} model, and this needs a {card_type.kind} one.")
        try:
            return card_type(**self.stored)
        except TypeError as error:
            raise WfcastError(f"{self.path / CARD} is damaged ({error}). Copy or train it again.") from None

    def weights(self) -> Path:
        """The file of weights, if it is the one that the card describes."""
        file = _weights_file(self.path, self.weights_sha256)
        if not file.is_file() or sha256_of(file) != self.weights_sha256:
            raise WfcastError(
                f"{file} is missing, cut short or not what {CARD} describes. Copy or train the model again."
            )
        return file

    def fill(self, network: Network) -> Network:
        """Put the stored weights into the network that the card describes."""
        file = self.weights()
        try:
            network.load_state_dict(load_file(file))
        except RuntimeError:
            raise WfcastError(f"{file} does not fit the network that {CARD} describes. Restore it.") from None
        return network.eval()


def open_bundles(model: PathLike | Sequence[PathLike]) -> list[Bundle]:
    bundles = [Bundle.open(path) for path in several(model)]
    if len(bundles) != 1 and {bundle.kind for bundle in bundles} != {NEXT_DAY}:
        raise WfcastError("Give one --model, or several next-day ones to use as an ensemble.")
    return bundles


def save_bundle(path: Path, network: nn.Module, card: Card, keep_earlier: bool = False) -> Bundle:
    """The card is written last and names its weights, so an interrupted save leaves the old model whole."""
    weights = save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})
    card.weights_sha256 = hashlib.sha256(weights).hexdigest()
    file = _weights_file(path, card.weights_sha256)
    with atomic(file) as draft:
        draft.write_bytes(weights)
    replaced = _other_model(path, card.weights_sha256)
    if replaced and keep_earlier:
        _keep_copy(replaced)
    write_json(path / CARD, asdict(card))
    # Only the weights of the card that was there: any others may be those of a training that is ending now.
    if replaced:
        _weights_file(path, replaced.weights_sha256).unlink(missing_ok=True)
    return Bundle(path.resolve(), card.weights_sha256, json.loads(to_json(asdict(card))))


def _other_model(path: Path, sha256: str) -> Bundle | None:
    with suppress(WfcastError):
        if (bundle := Bundle.open(path)).weights_sha256 != sha256:
            return bundle
    return None


def _keep_copy(bundle: Bundle) -> None:
    copy = bundle.path.with_name(f"{bundle.path.name}-{bundle.weights_sha256[:12]}")
    if not copy.exists():
        with atomic(copy) as draft:
            others = {path.name for path in bundle.path.glob("*.safetensors")} - {
                _weights_file(copy, bundle.weights_sha256).name
            }
            shutil.copytree(bundle.path, draft, ignore=shutil.ignore_patterns(".*", *others))
    log.info("The model that was there is kept as %s.", copy)


def _weights_file(bundle: Path, sha256: str) -> Path:
    return bundle / Path(f"weights-{sha256[:12]}.safetensors").name
