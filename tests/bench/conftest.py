import pytest

from neurons.bench import datasets


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """Takes the place of the network and of the system's data. Lists the downloads that were tried."""
    tried = []

    def unreachable(*arguments, download_if_missing=True, **options):
        if download_if_missing:
            tried.append(arguments)
        raise OSError("no network")

    for fetcher in ("fetch_openml", "fetch_covtype", "fetch_20newsgroups"):
        monkeypatch.setattr(datasets.datasets, fetcher, unreachable)
    monkeypatch.setattr(datasets, "SYSTEM_FOLDERS", ())
    return tried
