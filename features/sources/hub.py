"""Data sets on the Hugging Face hub, downloaded and cached by `datasets`."""

from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.features.sources import parquet
from workbench.features.sources.listing import Listing, Source

ANSWER_SECONDS = 5


class HubUnavailable(WorkbenchError):
    """The hub can't be reached, or doesn't serve the data set."""

    def __init__(self, hub_id: str, error: Exception) -> None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        self.cause = f"HTTP {status}" if status else next(iter(str(error).splitlines()), type(error).__name__)
        super().__init__(
            f"There is no folder {hub_id}, and the Hugging Face hub can't serve a data set of that name "
            f"({self.cause}). Check the name and the connection, or give a local folder."
        )


def source(hub_id: str, label_column: str | None = None) -> Source:
    """Asks the hub, without the long retries of `datasets`, which commit it has and whether it would serve a file."""
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

    try:
        about = HfApi().dataset_info(hub_id, timeout=ANSWER_SECONDS)
        commit = str(about.sha)
        for file in (about.siblings or [])[-1:]:  # a proxy may pass the question on, but no file
            url = hf_hub_url(hub_id, file.rfilename, repo_type="dataset", revision=commit)
            get_hf_file_metadata(url, timeout=ANSWER_SECONDS)
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        raise HubUnavailable(hub_id, error) from error
    name = hub_id.rpartition("/")[2]
    return Source(hub_id, name, commit, lambda: _listing(hub_id, commit, label_column), cached=True)


def _listing(hub_id: str, commit: str, label_column: str | None) -> Listing:
    import datasets

    # Each is a request to another host than the hub: one counts the download, and one fetches what the files hold too.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
    try:
        loaded = datasets.load_dataset(hub_id, revision=commit)
    except Exception as error:
        raise HubUnavailable(hub_id, error) from error
    files = {str(name): [Path(file["filename"]) for file in part.cache_files] for name, part in loaded.items()}
    return parquet.listing(files, label_column)
