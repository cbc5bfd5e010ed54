"""The command that draws."""


def command() -> None:
    """Draw a scenario or a run."""
    raise NotImplementedError
