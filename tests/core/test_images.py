import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import MAX_PIXELS, decode, read_header, read_samples
from gridsight.core.pixels import fit_intensity_range, robust_extremes

RAMP = np.linspace(0, 255, 48 * 32).reshape(32, 48).round().astype(np.uint8)
COLOUR = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def difference(source, expected, **sides):
    """The mean absolute error of a decode."""
    image = decode(source, **sides).image
    assert (image.mode, image.size) == ("RGB", expected.shape[1::-1])
    return np.abs(np.asarray(image) - np.atleast_3d(expected).astype(float)).mean()


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(
            (f"a.{suffix}", "RGB", {})
            for suffix in ("jpg", "png", "webp", "avif", "bmp", "tif", "gif", "ppm")
        ),
        ("a.jpg", "CMYK", {}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.png", "RGB", {"format": "JPEG"}),
        ("a.mpo", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (48, 32))]}),
        ("a.png", "P", {}),
        ("a.tif", "CMYK", {"compression": "tiff_lzw"}),
    ],
)
def test_ordinary_formats(tmp_path, name, mode, options):
    Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, **options)
    assert difference(tmp_path / name, COLOUR) < 4
    assert decode((tmp_path / name).read_bytes()) == decode(tmp_path / name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(tmp_path, suffix, orientation):
    path, reference = tmp_path / f"a.{suffix}", Image.fromarray(COLOUR)
    reference.save(path, exif=oriented(orientation))
    reference.info["exif"] = oriented(orientation).tobytes()
    upright = ImageOps.exif_transpose(reference)
    assert difference(path, np.asarray(upright)) < 4
    assert decode(path).size == read_header(path).size == upright.size
    assert difference(decode(path).image, np.asarray(upright)) < 4, "decoding again must not turn it again"
    with Image.open(path) as opened:
        assert difference(opened, np.asarray(upright)) < 4


@pytest.mark.parametrize("orientation", [3, 6])
def test_an_uncompressed_grey_tiff_turns_too(tmp_path, orientation):
    Image.fromarray(RAMP).save(tmp_path / "a.tif", exif=oriented(orientation))
    assert difference(tmp_path / "a.tif", np.rot90(RAMP, {3: 2, 6: -1}[orientation])) == 0


def test_damaged_exif_is_no_orientation(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert difference(tmp_path / "a.png", COLOUR) == 0


def save_png(path, width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows), 1))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    return path


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(("colour_type", "picture"), [(0, RAMP), (2, COLOUR), (4, RAMP), (6, COLOUR)])
def test_any_depth_in_a_16_bit_png(tmp_path, bits, colour_type, picture):
    samples = (picture / 255 * (2**bits - 1)).round()
    if colour_type >= 4:
        samples = np.dstack([samples, np.full(RAMP.shape, 65535)])
    path = save_png(
        tmp_path / "a.png", 48, 32, 16, colour_type, [row.tobytes() for row in samples.astype(">u2")]
    )
    assert difference(path, picture) == difference(path.read_bytes(), picture) == 0


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [1, 8])
def test_12_bit_colour_in_a_16_bit_tiff(tmp_path, order, compression):
    pixels = (COLOUR / 255 * 4095).round().astype(f"{order}u2").tobytes()
    pixels = zlib.compress(pixels) if compression == 8 else pixels
    tags = {256: 48, 257: 32, 258: 16, 259: compression, 262: 2, 273: 200, 277: 3, 278: 32, 279: len(pixels)}
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    header += b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(header.ljust(200, b"\0") + pixels)
    assert difference(tmp_path / "a.tif", COLOUR) == 0


@pytest.mark.parametrize(
    ("black", "white"), [(0, 1), (0, 255), (0, 4095), (-1000, 3000), (0, 3.5), (0, 1e-4), (0, 1e9)]
)
def test_float_tiffs_use_the_whole_range(tmp_path, black, white):
    samples = (black + RAMP / 255 * (white - black)).astype(np.float32)
    samples[0, 1] = np.nan
    Image.fromarray(samples).save(tmp_path / "a.tif")
    assert difference(tmp_path / "a.tif", RAMP) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_composited_on_white(tmp_path, mode):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]], np.uint8)).convert(mode).save(
        tmp_path / "a.png"
    )
    assert difference(tmp_path / "a.png", np.array([[255, 0, 204]])) < 1


@pytest.mark.parametrize(
    "array", [COLOUR, RAMP, RAMP[..., None], COLOUR / 255, COLOUR.astype(int), COLOUR[::-1][::-1]]
)
def test_arrays(array):
    assert difference(array, COLOUR if array.shape[-1] == 3 else RAMP) == 0


@pytest.mark.parametrize(
    "array", [np.zeros((3, 32, 48)), np.zeros(5), np.zeros((0, 4, 3)), np.array([["a"]])]
)
def test_arrays_that_are_no_image(array):
    with pytest.raises(UnreadableImage, match=r"^the array: "):
        decode(array)


@pytest.mark.parametrize(
    ("sides", "width"),
    [
        ({}, 800),
        ({"short_side": 50}, 100),
        ({"short_side": 51}, 200),
    ],
)
@pytest.mark.parametrize("stored", [((800, 400), 1), ((400, 800), 6)])
def test_a_jpeg_is_decoded_no_larger_than_needed(tmp_path, sides, width, stored):
    Image.new("RGB", stored[0]).save(tmp_path / "a.jpg", exif=oriented(stored[1]))
    image, size = decode(tmp_path / "a.jpg", **sides)
    assert (image.size, size) == ((width, width // 2), (800, 400))


def test_a_callers_image_is_left_as_it_was_by_any_number_of_threads(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.jpg", exif=oriented(6))
    with Image.open(tmp_path / "a.jpg") as image, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: decode(image, short_side=4).size, range(16))) == {(32, 48)}
        assert (image.size, image.getexif()[0x0112]) == ((48, 32), 6)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(1, 1), (20, 4000), (10_000, 10_000)])
def test_extreme_sizes(tmp_path, size):
    Image.new("L", size, 99).save(tmp_path / "a.jpg")
    image, full = decode(tmp_path / "a.jpg", short_side=224)
    assert (full, image.getpixel((0, 0))) == (size, (99, 99, 99))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("pillows_limit", [Image.MAX_IMAGE_PIXELS, None])
@pytest.mark.parametrize("side", [13_300, 100_000])
def test_the_pixel_limit_is_applied_to_the_header(tmp_path, monkeypatch, pillows_limit, side):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    with pytest.raises(UnreadableImage, match=f"a.png: has more than the limit of {MAX_PIXELS:,} pixels"):
        decode(save_png(tmp_path / "a.png", side, side, 8, 2, []))
    assert (pillows_limit, False) == (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "gif", "avif"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.9])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"a.{suffix}"
    Image.effect_noise((64, 64), 60).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UnreadableImage, match=rf"a\.{suffix}: \w"):
        decode(path, short_side=8)
    with pytest.raises(UnreadableImage, match=r"^the image's bytes: \w"):
        decode(path.read_bytes())


def test_heic_is_read_with_the_extra_and_names_it_without(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(COLOUR)).save(
        tmp_path / "a.heic", quality=95
    )
    assert difference(tmp_path / "a.heic", COLOUR) < 6
    assert difference((tmp_path / "a.heic").read_bytes(), COLOUR) < 6
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImage, match=r"gridsight\[heic\]"):
        decode(tmp_path / "a.heic")


def test_a_fitted_range_is_one_scale_for_every_deep_image(tmp_path):
    levels = [1000, 1030, 4000, 4100]
    flats = [np.full((8, 8), level, np.uint16) for level in levels]
    flats[0][3, 3], flats[1][3, 3] = 65535, 0  # A hot pixel and a dead one.
    for level, samples in zip(levels, flats, strict=True):
        Image.fromarray(samples).save(tmp_path / f"{level}.png")
    fitted = fit_intensity_range(robust_extremes(read_samples(tmp_path / f"{level}.png")) for level in levels)
    assert fitted == (845, 4255)
    for level, samples in zip(levels, flats, strict=True):
        colour = save_png(tmp_path / "rgb.png", 1, 1, 16, 2, [level.to_bytes(2) * 3])
        for source in (tmp_path / f"{level}.png", samples, Image.fromarray(samples), colour):
            image = decode(source, intensity_range=fitted).image
            assert image.getpixel((0, 0)) == (round(np.interp(level, fitted, (0, 255))),) * 3
    assert difference(RAMP, RAMP, intensity_range=fitted) == 0


def test_a_range_keeps_small_objects_but_not_one_overexposed_image():
    field = np.full((200, 200), 100, np.uint16)
    field[5:7, 5:7] = 900
    assert robust_extremes(field) == (100, 900)
    assert fit_intensity_range([(100, 900)] * 99 + [(60000, 65535)]) == (60, 940)
    assert fit_intensity_range([(0, 4095)]) == (0, 4095)
    assert fit_intensity_range([(7, 7), robust_extremes(np.full((2, 2), np.nan))]) is None
