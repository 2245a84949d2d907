"""Loading and running a network of the transformers library, in the same way for every caller."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from nearwise.core.devices import own_settings


def full_precision(device: Any) -> AbstractContextManager[None]:
    """Cached vectors outlive the caller's autocast, so they must not depend on it."""
    import torch

    return own_settings(torch.device(device), torch.get_num_threads())


def require_weights(missing: Iterable[str], *, uses_pooler: bool = False) -> None:
    """The library fills missing weights at random. Many sound files lack only an unused pooler."""
    if lacking := sorted(name for name in missing if uses_pooler or "pooler" not in name):
        raise ValueError(f"its files lack the weights {lacking[0]}")


@contextmanager
def silenced() -> Iterator[None]:
    """The library would show a bar, and list the weights of any head that is left out."""
    from transformers.utils import logging

    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
