"""Value functions for reinforcement learning. The names in `__all__` are public."""

from nearwise.rl.basis import BellmanBasis

__all__ = ["BellmanBasis"]
