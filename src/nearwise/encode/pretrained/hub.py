"""One revision of a pretrained model, on the Hugging Face hub or in a folder, and its loading."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partialmethod
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from nearwise.core import extras
from nearwise.core.devices import find_device, own_settings

FILES = "*.json", "*.txt", "*.model", "*.safetensors"  # Neither Python nor pickles.
_OF_FOLDER = "sha256:"


@dataclass(frozen=True)
class Hub:
    """The models of one kind."""

    noun: str
    extra: str
    loader: str
    """The class with which a user can convert a model's weights."""
    usual_owner: str = ""
    files: tuple[str, ...] = FILES
    """The patterns of the files that are downloaded, and that make up a folder's revision."""

    def find(self, model: str, revision: str | None) -> tuple[str, Path]:
        """The hash of a commit on the hub or of a folder's files, and where the files are."""
        if not (folder := Path(model).expanduser()).is_dir():
            folder = self._downloaded(model, revision)
            return folder.name, folder
        if revision is not None:
            raise ValueError(f"{model!r} is a folder, so it has no revisions. Leave revision out.")
        return _digest(folder, self.files), folder

    def folder(self, model: str, revision: str) -> Path:
        """The files of exactly that revision, whose weights are no pickle."""
        find = self._unchanged if is_of_folder(revision) else self._downloaded
        folder = find(model, revision)
        weighted = {path.parent for path in folder.rglob("*.safetensors")}
        if not weighted or {path.parent for path in folder.rglob("pytorch_model*.bin")} - weighted:
            raise ValueError(
                f"The {self.noun} {model!r} lacks weights in the safetensors format, and nearwise "
                "never opens a pickle, which could run code. If you trust the model, load it with "
                f"{self.loader}, save it to a folder, and name that folder."
            )
        return folder

    def failed_load(self, model: str, error: Exception) -> ValueError:
        cause = "it needs code of its own, which nearwise never runs"
        cause = cause if "trust_remote_code" in str(error) else str(error).strip().rstrip(".")
        return ValueError(f"Cannot load the {self.noun} {model!r}: {cause}.")

    @contextmanager
    def loading(self, model: str, device: str) -> Iterator[None]:
        """Without the library's bar, or its list of the weights of any head that is left out."""
        from transformers.utils import logging

        level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            with full_precision(device):
                yield
        except Exception as error:  # Damage can surface from any parser, as any exception.
            raise self.failed_load(model, error) from error
        finally:
            logging.set_verbosity(level)
            if had_bars:
                logging.enable_progress_bar()

    def _downloaded(self, model: str, revision: str | None) -> Path:
        hub, utils = (extras.require(f"huggingface_hub{p}", self.extra) for p in ("", ".utils"))
        name = model if "/" in model else self.usual_owner + model

        class LateBar(utils.tqdm):  # type: ignore[name-defined]
            """Files that are already here show no bar."""

            __init__ = partialmethod(utils.tqdm.__init__, delay=1)

        options = {"revision": revision, "allow_patterns": [*self.files], "tqdm_class": LateBar}
        try:
            return Path(hub.snapshot_download(name, **options))
        except utils.HFValidationError:
            raise FileNotFoundError(
                f"The {self.noun} {model!r} is neither a folder nor a name such as owner/model."
            ) from None
        except Exception as error:  # The hub and its HTTP client have many kinds.
            at = f" at revision {revision}" if revision else ""
            raise OSError(
                f"The {self.noun} {model!r}{at} is not a folder, is not in the local cache, and "
                f"could not be downloaded ({type(error).__name__}). Check its name and the "
                "connection. Without a connection, run "
                f"'hf download {name}{at.replace('at ', '--')}' elsewhere, and copy the Hugging "
                "Face cache (HF_HOME) here."
            ) from error

    def _unchanged(self, model: str, revision: str) -> Path:
        if not (folder := Path(model).expanduser()).is_dir():
            raise FileNotFoundError(
                f"This needs the {self.noun} in the folder {folder.absolute()}, which is "
                "missing. Copy the model there, or fit again."
            )
        if _digest(folder, self.files) != revision:
            raise ValueError(
                f"The {self.noun} in {model} has changed since the fit, so its vectors would not "
                "match. Put the old files back, or fit again."
            )
        return folder


def is_of_folder(revision: str) -> bool:
    return revision.startswith(_OF_FOLDER)


def _digest(folder: Path, files: tuple[str, ...]) -> str:
    digest = sha256()
    for name in sorted(p.relative_to(folder).as_posix() for f in files for p in folder.rglob(f)):
        with (folder / name).open("rb") as file:
            digest.update(name.encode() + file_digest(file, "sha256").digest())
    return _OF_FOLDER + digest.hexdigest()


def full_precision(device: Any) -> AbstractContextManager[None]:
    """Cached vectors outlive the caller's autocast, so they must not depend on it."""
    import torch

    return own_settings(torch.device(device), torch.get_num_threads())


def require_weights(missing: Iterable[str], *, uses_pooler: bool = False) -> None:
    """The library fills missing weights at random. Many sound files lack only an unused pooler."""
    if lacking := sorted(name for name in missing if uses_pooler or "pooler" not in name):
        raise ValueError(f"its files lack the weights {lacking[0]}")


def device_name(device: Any) -> str:
    """For an encoder's parameter. None needs no PyTorch, which cached vectors do without."""
    return "cpu" if device is None else str(find_device(device))
