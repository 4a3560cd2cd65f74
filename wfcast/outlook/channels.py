"""The names of the channels that describe each cell, in the order that the networks read them."""

SEASON = (
    "climatology",
    "frequency_in_season",
    "frequency_all_year",
    "usual_fire",
    "usual_fire_in_season",
    "usual_fire_all_year",
    "usual_fire_nearby",
    "usual_fire_in_period_nearby",
    "usual_fire_in_region",
)
SPANS = ("last_period", "period_before", "weeks_before", "months_before", "last_year", "same_season")
HISTORY = (
    *(f"{what}_{span}" for what in ("fire", "usual", "excess_nearby", "excess_in_region") for span in SPANS),
    "last_year_known",
    "same_season_known",
)
PLACE = ("cos_lat", "sin_lat", "cos_lon", "sin_lon")
TIME = ("cos_season", "sin_season", "period_length", "lead")


def channel_names(drivers: list[str]) -> list[str]:
    return [*SEASON, *HISTORY, *PLACE, *TIME, *drivers, *(["drivers_known"] if drivers else [])]
