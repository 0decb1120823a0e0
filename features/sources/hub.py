"""Data sets on the Hugging Face hub, downloaded and cached by `datasets`. An id is OWNER/NAME[:CONFIGURATION]."""

import errno
import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from workbench.errors import WorkbenchError, examples
from workbench.features.sources import parquet
from workbench.features.sources.listing import Listing, Source

log = logging.getLogger("workbench")

T = TypeVar("T")
ANSWER_SECONDS = 5
BACKOFF_SECONDS = (1, 2, 4, 8)  # before each further try, where the hub names no time
LONGEST_WAIT_SECONDS = 310  # the hub's rate limits start afresh every five minutes


class HubUnavailable(WorkbenchError):
    """The hub can't be reached, or doesn't serve the data set. If that is `passing`, a later try should work."""

    def __init__(self, hub_id: str, error: BaseException, *, passing: bool = False, gated: bool = False) -> None:
        status = getattr(_response(error), "status_code", None)
        self.cause = f"HTTP {status}" if status else next(iter(str(error).splitlines()), type(error).__name__)
        self.passing = passing
        if passing:
            message = f"The Hugging Face hub can't serve {hub_id} just now ({self.cause}). Try again in a few minutes."
        elif gated:
            message = (
                f"{hub_id} is gated. Accept its terms on its page at huggingface.co, and log in with `hf auth login` "
                "or set HF_TOKEN."
            )
        else:
            message = (
                f"There is no folder {hub_id}, and the Hugging Face hub can't serve a data set of that name "
                f"({self.cause}). Check the name and the connection, or give a local folder. For a private data set, "
                "log in with `hf auth login`."
            )
        super().__init__(message)


def source(hub_id: str, label_column: str | None = None) -> Source:
    commit, gated = _commit(hub_id.partition(":")[0])
    return Source(hub_id, _name(hub_id), commit, partial(_listing, hub_id, commit, gated, label_column), cached=True)


def downloaded(hub_id: str, file: Path, label_column: str | None) -> Source:
    """The copy that an earlier download left around one of its files, without asking the hub."""
    folder = file.parent  # `datasets` names it after the commit

    def listing() -> Listing:
        if not file.exists():
            raise WorkbenchError(f"The downloaded copy of {hub_id} is gone, so this needs the Hugging Face hub.")
        splits = json.loads((folder / "dataset_info.json").read_text(encoding="utf-8"))["splits"]
        files = sorted(folder.glob("*.arrow"))
        shards = {s: [f for f in files if re.search(rf"-{re.escape(s)}(-\d+-of-\d+)?$", f.stem)] for s in splits}
        return parquet.listing(shards, label_column)

    return Source(hub_id, _name(hub_id), folder.name, listing)


def _name(hub_id: str) -> str:
    return hub_id.rpartition("/")[2].replace(":", "-")


def _commit(repository: str) -> tuple[str, bool]:
    """The commit that the hub would serve files of, and whether it is gated. `datasets` would take minutes to fail."""
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import GatedRepoError

    def ask() -> tuple[str, bool]:
        about = HfApi().dataset_info(repository, timeout=ANSWER_SECONDS)
        for file in (about.siblings or [])[-1:]:  # a proxy may pass the question on, but no file
            url = hf_hub_url(repository, file.rfilename, repo_type="dataset", revision=about.sha)
            get_hf_file_metadata(url, timeout=ANSWER_SECONDS)
        return str(about.sha), bool(about.gated)

    try:
        return _patiently(ask, unanswered=1)  # no answer at all mostly means no network, which one more try settles
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        response = _response(error)
        passing = _is_busy(response) and (response.status_code == 429 or _asked_wait(response) is not None)
        raise HubUnavailable(repository, error, passing=passing, gated=isinstance(error, GatedRepoError)) from error


def _listing(hub_id: str, commit: str, gated: bool, label_column: str | None) -> Listing:
    import datasets

    # Each is a request to another host than the hub: one counts the download, and one fetches what the files hold too.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
    repository, _, configuration = hub_id.partition(":")

    def download() -> Any:
        known = datasets.get_dataset_config_names(repository, revision=commit)
        if len(known) > 1 or configuration:
            _check_configuration(repository, commit, configuration, known)
        return datasets.load_dataset(repository, configuration or None, revision=commit)

    try:
        loaded = _patiently(download)
    except WorkbenchError:
        raise
    except Exception as error:
        raise _explained(hub_id, error, gated) from error
    files = {str(name): [Path(file["filename"]) for file in part.cache_files] for name, part in loaded.items()}
    return parquet.listing(files, label_column)


def _patiently(ask: Callable[[], T], unanswered: int = 0) -> T:
    """Try again while the hub is busy, as it asks, and so many times after any error that is no answer of its."""
    for attempt, backoff in enumerate(BACKOFF_SECONDS):
        try:
            return ask()
        except Exception as error:
            response = _response(error)
            wait = backoff if (asked := _asked_wait(response)) is None else asked
            if wait > LONGEST_WAIT_SECONDS or not (_is_busy(response) or (response is None and attempt < unanswered)):
                raise
            if response is not None:
                log.info(f"The Hugging Face hub is busy (HTTP {response.status_code}). Trying again in {wait:g} s.")
            time.sleep(wait)
    return ask()


def _check_configuration(repository: str, commit: str, asked: str, known: list[str]) -> None:
    import datasets

    chosen = asked or datasets.get_dataset_default_config_name(repository, revision=commit)
    choice = f"{repository} has the configurations {examples(known, most=10)}. Name one as in {repository}:{known[-1]}."
    if chosen not in known:
        raise WorkbenchError(choice)
    if not asked:
        log.info(f"Reading the default, {chosen!r}. {choice}")


def _explained(hub_id: str, error: Exception, gated: bool) -> WorkbenchError:
    """The hub has just answered, so only a refusal is a lasting fault of its own."""
    import datasets

    for cause in _causes(error):
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk space" in str(cause):
            return WorkbenchError(
                f"The disk has no room for {hub_id} in {datasets.config.HF_CACHE_HOME}. Free some, or set HF_HOME."
            )
    response = _response(error)
    if isinstance(error, datasets.exceptions.DatasetNotFoundError) or (response is not None and not _is_busy(response)):
        return HubUnavailable(hub_id, error, gated=gated)
    if response is not None or any(type(cause).__module__.startswith("http") for cause in _causes(error)):
        return HubUnavailable(hub_id, error, passing=True)
    return WorkbenchError(f"Can't read the data set {hub_id}: {error}")


def _is_busy(response: Any) -> bool:
    return response is not None and (response.status_code in (408, 429) or response.status_code >= 500)


def _asked_wait(response: Any) -> float | None:
    """The seconds after which the hub asks to be tried again."""
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    if response is None:
        return None
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    limit = parse_ratelimit_headers(response.headers)
    return limit.reset_in_seconds if limit and limit.remaining == 0 else None


def _response(error: BaseException) -> Any:
    return next((r for cause in _causes(error) if (r := getattr(cause, "response", None)) is not None), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
