"""The one exception that users are meant to see."""


class WfcastError(Exception):
    """A request that cannot be met. The message names the cause and the remedy."""
