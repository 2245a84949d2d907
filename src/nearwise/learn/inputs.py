"""Keeps an import working that learners outside nearwise rely on."""

from nearwise.core.rows import densified

__all__ = ["densified"]
