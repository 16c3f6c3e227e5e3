from benchmarks.gqa_set import write_whole_gqa
from benchmarks.rehearsal import measure
from compvqa.runs.records import Records
from datamodules.gqa import GQA
from datamodules.splits import Split


def test_the_generated_splits_are_read_and_a_command_is_killed_after_its_steps(tmp_path):
    write_whole_gqa(root := tmp_path / "data", with_regions=3, share=0.002)
    training = Split(GQA(root), "train", also=("val",))
    assert (len(training.questions), len(training.as_images.photos)) == (1886 + 265, 150)
    assert training.file_regions.path != Split(GQA(root), "testdev").file_regions.path
    options = f"method=symbolic programs=gold scenes=regions batch_size=4 data=gqa data.root={root} logger=csv"
    row = measure(tmp_path, "evaluate", [*options.split(), f"out={tmp_path / 'run'}"], killed_after=2)
    with Records(tmp_path / "run") as done:
        assert row.startswith("started, killed") and len(done) == 8
