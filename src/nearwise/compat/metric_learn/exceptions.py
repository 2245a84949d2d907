"""The errors that programs written for metric-learn catch."""

from numpy.linalg import LinAlgError


class PreprocessorError(Exception):
    """The preprocessor could not turn indicators into points."""

    def __init__(self, original_error: object) -> None:
        super().__init__(f"The preprocessor failed, with {original_error!r}")


class NonPSDError(LinAlgError):
    """A matrix has a negative eigenvalue."""

    def __init__(self, message: str = "The matrix is not positive semidefinite.") -> None:
        super().__init__(message)
