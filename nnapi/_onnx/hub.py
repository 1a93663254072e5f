"""Files on the Hugging Face Hub, by addresses in huggingface_hub's own grammar."""

import errno
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nnapi._errors import OperationError

if TYPE_CHECKING:
    from huggingface_hub import HfUri

SCHEME = "hf://"
_FORM = "hf://OWNER/REPO/FILE or hf://OWNER/REPO@REVISION/FILE"


@dataclass(frozen=True)
class HubFile:
    uri: "HfUri"  # whose revision is the commit that was downloaded
    path: Path

    @classmethod
    def download(cls, address: str) -> Self:
        from huggingface_hub import errors, parse_hf_uri

        try:
            uri = parse_hf_uri(address)
        except errors.HfUriError as error:
            raise TypeError(f"{address!r} is not of the form {_FORM}: {error}") from None
        if not uri.is_repo or not uri.path_in_repo or ".." in uri.path_in_repo.split("/"):
            raise TypeError(f"{address!r} is not of the form {_FORM}")
        path = _download(uri, address)
        snapshot = path.parents[uri.path_in_repo.count("/")]  # which is named after its commit
        return cls(replace(uri, revision=snapshot.name), path)

    def beside(self, parts: Sequence[str]) -> Path:
        """Another file of the same commit, by its path from this one's folder."""
        folder = posixpath.dirname(self.uri.path_in_repo)
        uri = replace(self.uri, path_in_repo=posixpath.join(folder, *parts))
        return _download(uri, uri.to_uri())


def _download(uri: "HfUri", address: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    missing = (
        errors.RemoteEntryNotFoundError,
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
    )
    try:
        found = hf_hub_download(uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision)
    except errors.GatedRepoError as error:
        raise OperationError(
            f"{address!r} is gated: ask for access on the page of {uri.id}, "
            "then log in with `hf auth login` or set HF_TOKEN"
        ) from error
    except missing as error:
        raise FileNotFoundError(errno.ENOENT, "No such public file on the hub", address) from error
    except Exception as error:  # the errors of its HTTP and Xet clients have no narrower base
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise OperationError(f"could not download {address!r}: {reason}") from error
    return Path(found)
