import pytest

from datamodules.bla import BLA
from datamodules.vqav2 import VQAv2

DETECTORS = ["google/owlvit-base-patch32", "google/owlv2-base-patch16-ensemble"]


@pytest.mark.parametrize(("reader", "split"), [(BLA, "val"), (VQAv2, "val")])
def test_owl_is_flagged_for_its_photos_which_stops_no_run(tmp_path, reader, split):
    found = reader(tmp_path).exposures(split, [*DETECTORS, "google/owlv2-base-patch16", "Qwen/Qwen3-VL-4B-Instruct"])
    assert [exposure.cause.split()[0] for exposure in found] == DETECTORS
    assert not any(exposure.has_answers for exposure in found)


def test_no_model_has_seen_the_test_photos_of_vqav2(tmp_path):
    assert VQAv2(tmp_path).exposures("test-dev", DETECTORS) == []
