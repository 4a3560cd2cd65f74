"""An explanation as a ranked table in plain words."""

from typing import Any

TITLES = {
    "shapley": "Shapley values",
    "gradient-shap": "Expected gradients",
    "ig": "Integrated gradients",
    "gradcam": "Grad-CAM",
}
COLUMNS = {
    "mean_absolute": "mean_absolute",
    "standard_errors": "standard_error",
    "positive_contribution_ratio": "positive_contribution_ratio",
}
# A contribution below this share of all of them is not worth a word.
SLIGHT = 0.01


def positive_ratios(contributions: dict[str, float]) -> dict[str, float]:
    """Each one's share of all that raises the forecast."""
    total = sum(max(value, 0) for value in contributions.values())
    return {name: max(value, 0) / total if total else 0.0 for name, value in contributions.items()}


def ranked_rows(explanation: dict[str, Any]) -> list[dict[str, Any]]:
    contributions = explanation["contributions"]
    sizes = explanation.get("mean_absolute") or {name: abs(value) for name, value in contributions.items()}
    total = sum(sizes.values()) or 1
    return [
        {
            "rank": rank,
            "input": name,
            "contribution": contributions[name],
            **{
                column: explanation[key].get(name, 0.0)
                for key, column in COLUMNS.items()
                if key in explanation
            },
            "in_words": _in_words(explanation, name, sizes[name] / total),
        }
        for rank, name in enumerate(sorted(sizes, key=lambda name: -sizes[name]), 1)
    ]


def _in_words(explanation: dict[str, Any], name: str, share: float) -> str:
    value = explanation["contributions"][name]
    if explanation.get("method") == "gradcam":
        return "hot" if value >= 0.5 else "warm" if value >= 0.1 else "cold"
    if share == 0:
        return "plays no part"
    if share < SLIGHT:
        return "hardly matters"
    if "mean_absolute" in explanation:
        return f"accounts for {share:.0%} of what moves the forecasts"
    if abs(value) < 2 * explanation.get("standard_errors", {}).get(name, 0):
        return "cannot be told from nothing with so few draws"
    strength = "strongly" if share >= 0.25 else "somewhat" if share >= 0.05 else "a little"
    return f"{'raises' if value > 0 else 'lowers'} the forecast {strength}"


def amount(value: float, signed: bool = False) -> str:
    """Three significant digits, without an exponent for large values."""
    sign = "+" if signed and value else ""
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"
