"""The scores of the verdicts so far, kept in a file so that they outlast a restart."""

import json
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from nearwise.core.atomic import replacing
from nearwise.io.answer_file import Judgements
from nearwise.judge.verdict import Verdict
from nearwise.serve.schemas import Progress


class Curve:
    """A point counts while its answers and the `settings` are what they were."""

    def __init__(self, path: Path, settings: str) -> None:
        self._path, self._settings = path, settings
        self._points: dict[str, Progress] = {}
        with suppress(OSError, ValueError, TypeError):  # The next answers start a new curve.
            saved = dict(json.loads(path.read_bytes()))
            self._points = {key: Progress.model_validate(own) for key, own in saved.items()}

    def up_to(self, answers: Judgements, verdict: Verdict | None) -> tuple[Progress, ...]:
        """The `answers` have no skips, and the `verdict` is that of them all."""
        keys = self._keys(answers)
        points = {key: self._points[key] for key in keys if key in self._points}
        if keys and verdict and verdict.n_held_out:
            points[keys[-1]] = Progress(
                n_answers=len(answers), baseline=verdict.baseline, score=verdict.score
            )
        if points and points != self._points:
            self._points, plain = points, {key: dict(own) for key, own in points.items()}
            with suppress(OSError), replacing(self._path) as file:
                file.write(json.dumps(plain).encode())
        return tuple(points.values())

    def _keys(self, answers: Judgements) -> list[str]:
        """One for each answer, with all before it. Row numbers would not survive a sort."""
        digest, keys = blake2b(self._settings.encode(), digest_size=8), []
        for answer in answers:
            digest.update(f"{answer.kind} {answer.same}".encode())
            keys.append(digest.hexdigest())
        return keys
