"""Warnings that point at the user's own line, and that one thread can hold back by itself."""

import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace

_INSIDE = "nearwise.", "contextlib.", "sklearn.utils._set_output."
_held_back: ContextVar[tuple[type[Warning], ...]] = ContextVar("held_back", default=())
_lock = threading.Lock()
_fits = SimpleNamespace(running=set(), overlapped=False, filters=None, rules=None)


class ConflictWarning(UserWarning):
    """Judgements contradict each other. A caller that knows the rows' names may say it better."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if issubclass(category, _held_back.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame and f"{frame.f_globals.get('__name__')}.".startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def quiet(category: type[Warning] = Warning) -> Iterator[None]:
    """Hold back nearwise's warnings in this thread. `catch_warnings` would do so in all."""
    token = _held_back.set((*_held_back.get(), category))
    try:
        yield
    finally:
        _held_back.reset(token)


@contextmanager
def keeping_filters() -> Iterator[None]:
    """Undo what overlapping fits leave behind, since libraries use `catch_warnings` inside them."""
    with _lock:
        if not _fits.running:
            _fits.filters, _fits.overlapped = warnings.filters, False
            _fits.rules = warnings.filters[:]
        _fits.overlapped |= bool(_fits.running - {threading.get_ident()})
        is_outermost = threading.get_ident() not in _fits.running
        _fits.running.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            if is_outermost:
                _fits.running.discard(threading.get_ident())
            if _fits.overlapped and not _fits.running:
                _fits.filters[:] = _fits.rules
                warnings.filters = _fits.filters
