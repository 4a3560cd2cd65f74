"""Planning a fetch from Earth Engine, completely, before any pixel is read."""

from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import today
from wfcast.sources.earthengine.client import Account, connect
from wfcast.sources.earthengine.fires import PRODUCTS, fire_jobs
from wfcast.sources.earthengine.layers import layer_jobs, needs_of
from wfcast.sources.earthengine.listing import LONGEST_LAG_DAYS, list_images
from wfcast.sources.plans import Plan, Want


def plan_jobs(workspace: Workspace, want: Want, ledger: Ledger) -> Plan:
    account = Account(**workspace.account)
    connect(account)
    needs = needs_of(workspace, want)
    assets = [need.origin.asset for need in needs] + [p.asset for p in PRODUCTS if p.sensor in want.sensors]
    # Earlier images are composites that end in time; later ones show how far each asset has got.
    earlier = 2 * max((asset.days for asset in assets), default=0)
    stop = max(want.days.stop, min(want.days.stop + LONGEST_LAG_DAYS, today() + 1))
    images = list_images(assets, range(want.days.start - earlier, stop))
    fires = [
        job
        for sensor in want.sensors
        for job in fire_jobs(workspace, account, sensor, images, want.days, ledger)
    ]
    return Plan([*fires, *layer_jobs(workspace, account, needs, images, want.days, ledger)])
