"""The mark that simulated data carries wherever it shows."""


def marked(text: str, simulated: bool) -> str:
    return f"SIMULATED DATA: {text}" if simulated else text
