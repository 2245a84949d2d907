"""The arguments and the help of each command, as a data class.

These modules import no numerical library, so that `--help` and a mistyped option answer at once.
"""
