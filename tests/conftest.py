import os
from pathlib import Path

import pytest
from hypothesis import settings

from datamodules.toy import write_toy_set

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_no_credentials(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMPVQA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NETRC", str(tmp_path_factory.mktemp("home") / "netrc"))
        patch.delenv("WANDB_API_KEY", raising=False)
        patch.delenv("WANDB_MODE", raising=False)
        yield


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A small toy set. Tests that change it work on a copy."""
    root = tmp_path_factory.mktemp("toy")
    write_toy_set(root, train_images=60, val_images=25, seed=1)
    return root


@pytest.fixture(scope="session")
def samples():
    """The folder of real GQA samples, which are not part of the project."""
    folder = Path(os.environ.get("COMPVQA_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real GQA samples: set COMPVQA_SAMPLES to their folder")
    return folder
