import pytest
from PIL import ExifTags, Image

from vqa_core.io.photos import is_photo, open_photo, photo_size


@pytest.mark.parametrize("name", ["a.tiff", "a.jpg", "a.png", "a.webp", "a.HEIC"])
@pytest.mark.parametrize(("orientation", "upright"), [(1, (64, 32)), (3, (64, 32)), (6, (32, 64)), (8, (32, 64))])
def test_a_turned_photo_has_the_size_that_its_header_gives(tmp_path, name, orientation, upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (64, 32), "red").save(tmp_path / name, exif=exif.tobytes())
    assert is_photo(name)
    assert photo_size(tmp_path / name) == open_photo(tmp_path / name).size == upright
