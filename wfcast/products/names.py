"""Where results lie in a workspace, for the commands that write them and the report that shows them."""

from wfcast.days import to_date

HOTSPOTS_FOLDER, HOTSPOTS_RASTER, HOTSPOTS_SUMMARY = "hotspots", "hotspots.tif", "hotspots_summary.json"
OCCURRENCE_FOLDER, OCCURRENCE_RASTER = "occurrence", "occurrence_probability.tif"


def cog_name(day: int) -> str:
    return f"fire_probability_{to_date(day)}.tif"


def ranking_names(day: int) -> list[str]:
    return [f"assets_{to_date(day)}.{suffix}" for suffix in ("csv", "gpkg")]
