"""Which settings a running node can take from a changed file."""

from gateway.config import Config

_LIVE = ("destinations", "routes", "retention")


def merge(running: Config, new: Config) -> tuple[Config, list[str]]:
    """The configuration to go on with, and the changed keys that need a restart."""
    listener = running.listener.model_copy(update={"callers": new.listener.callers})
    merged = running.model_copy(
        update={key: getattr(new, key) for key in _LIVE} | {"listener": listener}
    )
    return merged, [key for key in Config.model_fields if getattr(merged, key) != getattr(new, key)]
