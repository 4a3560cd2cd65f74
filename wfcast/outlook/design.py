"""A new outlook model's architecture, inputs and card."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from wfcast.arguments import check_choice
from wfcast.days import describe
from wfcast.errors import WfcastError
from wfcast.models.televit import HEADS
from wfcast.outlook import recipe
from wfcast.outlook.card import ARCHITECTURES, PRESETS, UNET, OutlookCard, Variable
from wfcast.outlook.channels import channel_names
from wfcast.outlook.sources import Locations, Sources, describe_grid
from wfcast.outlook.windows import circles_globe

log = logging.getLogger(__name__)

LEADS, LONGEST_LEAD = (1, 2, 4, 8, 16), 24


@dataclass(frozen=True)
class Design:
    """What the user asks of the model. One model serves all of `leads`."""

    architecture: str
    preset: str
    sizes: dict[str, Any]
    leads: list[int]
    target: str | None = None
    drivers: Sequence[str] = ()

    @classmethod
    def of(
        cls, architecture: str, preset: str | None, head: str | None, leads: Sequence[int], **inputs: Any
    ) -> "Design":
        preset, leads = check_choice("preset", preset or "small", PRESETS), sorted(set(leads or LEADS))
        if head and architecture == UNET:
            raise WfcastError(f"{UNET} has no choice of head. Leave out --head.")
        if leads[0] < 1 or leads[-1] > LONGEST_LEAD:
            raise WfcastError(f"An outlook looks 1 to {LONGEST_LEAD} periods ahead. Change --lead.")
        sizes = PRESETS[preset] | ({"head": check_choice("head", head, HEADS)} if head else {})
        return cls(architecture, preset, sizes, leads, **inputs)


def open_sources(architecture: str, locations: Locations) -> Sources:
    """Inputs that the architecture does not read are allowed, so that one command line serves all five."""
    paths = {"global": locations.global_data, "indices": locations.indices or locations.fetched_indices}
    for role, path in paths.items():
        if path and role not in ARCHITECTURES[architecture]:
            log.info("%s does not read %s.", architecture, path.name)
            paths[role] = None
    return Sources.open(locations.cube(), *paths.values())


def choose_context(
    architecture: str, sources: Sources, fire: list[Variable], asked: Sequence[str], days: range
) -> dict[str, list[Variable]]:
    cube, sees = sources.cube, ARCHITECTURES[architecture]
    drivers = recipe.choose_drivers(cube, asked, [variable.name for variable in fire], days)
    indices = recipe.choose_indices(sources.indices, days) if "indices" in sees else []
    if "indices" in sees and not indices:
        if "indices" in sources.paths or sees == ("indices",):
            raise WfcastError(
                f"{architecture} has no climate indices for {describe(days)}. Give --indices with some."
            )
        log.warning("Training without climate indices. Give --indices to add them.")
    view: list[Variable] = []
    if sources.view is not cube:
        if not (view := recipe.choose_drivers(sources.view, (), (), days)):
            raise WfcastError(f"{sources.view.name} has no maps for {describe(days)}. Check --global-data.")
    elif "global" in sees:
        recent = recipe.measured(cube, fire[-1].name, days, logarithmic=True)
        view = [driver for driver in drivers if not cube.is_static(driver.name)] + (
            [recent] if recent else []
        )
        if not circles_globe(cube.grid):
            log.info(
                "The global view shows only the extent of %s. Give --global-data for the globe.", cube.name
            )
    return {"drivers": drivers, "global": view, "indices": indices}


def new_card(name: str, design: Design, sources: Sources, roles: dict[str, list[Variable]]) -> OutlookCard:
    names = {role: [variable.name for variable in variables] for role, variables in roles.items()}
    known = [f"The climatology of {names['fire'][0]}", f"recent {names['fire'][-1]}", *names["drivers"]]
    if names["global"]:
        known.append(
            f"a {'global' if circles_globe(sources.view.grid) else 'regional'} view of {'/'.join(names['global'])}"
        )
    if names["indices"]:
        known.append(f"{len(names['indices'])} climate indices")
    return OutlookCard(
        name=name,
        architecture=design.architecture,
        knows=", ".join(known) + ". No weather forecast.",
        simulated=sources.simulated,
        preset=design.preset,
        sizes=design.sizes,
        leads=design.leads,
        calendar=asdict(sources.cube.calendar),
        grid=describe_grid(sources.cube.grid),
        view_grid=describe_grid(sources.view.grid) if names["global"] else None,
        inputs={role: [asdict(variable) for variable in variables] for role, variables in roles.items()},
        channels=channel_names(names["drivers"]),
        paths=sources.paths,
    )
