"""Geometry, colour and policies, against Pillow and NumPy."""

import functools
import itertools

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from pipelines import apply, assert_near, each, photo, refusal

RGB = photo()
PILLOW = Image.fromarray(RGB)


def differing_pixels(found, expected):
    assert found.shape == np.shape(expected)
    return np.mean(found != expected)


def test_rotate():
    for angle, expand in itertools.product((0, 17.5, -100, 180, 400), (False, True)):
        options = {"angle": angle, "keep_size": not expand, "fill_value": [1, 2, 3]}
        assert_near(
            apply("rotate", RGB, **options),
            PILLOW.rotate(angle, Image.BILINEAR, expand, fillcolor=(1, 2, 3)),
            1,
        )
        assert (
            differing_pixels(
                apply("rotate", RGB, interp_type="nearest", **options),
                PILLOW.rotate(angle, Image.NEAREST, expand, fillcolor=(1, 2, 3)),
            )
            < 0.001
        )
    mask = RGB[1:, :, 0].astype(np.int64)
    assert_near(apply("rotate", mask, angle=90, interp_type="nearest"), np.rot90(mask))
    assert "layout HWC or HW" in refusal("rotate", RGB, named="CHW", angle=1)


def test_warp_affine():
    random = np.random.default_rng(1)
    for _ in range(8):
        matrix = (np.eye(2, 3) + random.normal(0, [0.3, 0.3, 9], (2, 3))).ravel().tolist()
        for name, kind, tolerance in (("nearest", Image.NEAREST, 0), ("linear", Image.BILINEAR, 1)):
            assert_near(
                apply("warp_affine", RGB, matrix=matrix, size=[50, 31], interp_type=name),
                PILLOW.transform((31, 50), Image.AFFINE, matrix, kind),
                tolerance,
            )
    assert_near(
        apply("warp_affine", RGB, matrix=[1, 0, 5, 0, 1, 0], inverse_map=False)[:, 5:], RGB[:, :-5]
    )
    assert "no inverse" in refusal("warp_affine", RGB, matrix=0, inverse_map=False, status=1)


def test_colour_formulas():
    assert_near(
        apply("brightness_contrast", RGB, brightness=1.2, contrast=0.7, brightness_shift=0.1),
        (25.5 + 1.2 * (128 + 0.7 * (RGB - 128.0))).clip(0, 255),
        0.501,
    )
    yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    turned = RGB @ (np.linalg.inv(yiq) @ [[1, 0, 0], [0, 0, 0.5], [0, -0.5, 0]] @ yiq).T
    assert_near(
        apply("hsv", RGB, hue=90, saturation=0.5, value=2, dtype="float32"), 2 * turned, 1e-3
    )
    assert_near(
        apply("color_twist", RGB, hue=90, saturation=0.5, contrast=3, brightness=0.9),
        (0.9 * (128 + 3 * (turned - 128))).clip(0, 255),
        0.501,
    )
    assert "needs 3 channels, but the image has 1" in refusal("hsv", RGB[..., 0])


def test_colour_spaces():
    def convert(image, source, target):
        return apply(
            "color_space_conversion", np.asarray(image), image_type=source, output_type=target
        )

    grey, ycbcr = PILLOW.convert("L"), PILLOW.convert("YCbCr")
    assert_near(convert(RGB, "RGB", "BGR"), RGB[..., ::-1])
    assert_near(convert(RGB, "rgb", "gray")[..., 0], grey, 1)
    assert_near(convert(grey, "gray", "rgb"), grey.convert("RGB"))
    assert_near(convert(RGB[..., ::-1], "bgr", "ycbcr"), ycbcr, 1)
    assert_near(convert(ycbcr, "ycbcr", "rgb"), ycbcr.convert("RGB"), 1)


def test_gaussian_blur():
    def blurred(image, sigmas):
        for axis, sigma in enumerate(sigmas):
            radius = int(np.ceil(3 * sigma))
            bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            image = np.apply_along_axis(
                lambda line, radius=radius, bell=bell: np.convolve(
                    np.pad(line, radius, "reflect"), bell / bell.sum(), "valid"
                ),
                axis,
                image,
            )
        return image

    for image in (RGB, RGB[:1, :3], RGB[:4, :2, 0], RGB.astype("u2") * 200):
        found = apply("gaussian_blur", image, named="HWC"[: image.ndim], sigma=[2.5, 0.8])
        assert_near(found, blurred(image, [2.5, 0.8]), 0.52)
    assert "must be odd" in refusal("gaussian_blur", RGB, window_size=4)


def test_enhancements_equal_pillow():
    for image in (photo(1, 200, 90), RGB[..., 0], RGB[:2, :1], RGB * 0 + 7):
        pillow = Image.fromarray(image)
        enhanced = functools.partial(apply, named="HWC"[: image.ndim])
        assert_near(enhanced("posterize", image, bits=3), ImageOps.posterize(pillow, 3))
        assert_near(enhanced("solarize", image, threshold=99.5), ImageOps.solarize(pillow, 99.5))
        assert_near(enhanced("equalize", image), ImageOps.equalize(pillow))
        assert_near(enhanced("autocontrast", image), ImageOps.autocontrast(pillow))
        for factor in (0.3, 4):
            assert_near(
                enhanced("sharpness", image, factor=factor),
                ImageEnhance.Sharpness(pillow).enhance(factor),
            )


def changed(
    name, level, shear=0.3, shifts=(67 * 150 / 331, 45 * 150 / 331), degrees=30, factor=0.9, bits=4
):
    matrices = {
        "identity": (1, 0, 0, 0, 1, 0),
        "shear_x": (1, level * shear, 0, 0, 1, 0),
        "shear_y": (1, 0, 0, level * shear, 1, 0),
        "translate_x": (1, 0, -int(level * shifts[0]), 0, 1, 0),
        "translate_y": (1, 0, 0, 0, 1, -int(level * shifts[1])),
    }
    others = {
        "rotate": lambda: PILLOW.rotate(level * degrees),
        "posterize": lambda: ImageOps.posterize(PILLOW, 8 - round(abs(level) * bits)),
        "solarize": lambda: ImageOps.solarize(PILLOW, 255 * (1 - abs(level))),
        "autocontrast": lambda: ImageOps.autocontrast(PILLOW),
        "equalize": lambda: ImageOps.equalize(PILLOW),
    }
    if name in matrices:
        return PILLOW.transform(PILLOW.size, Image.AFFINE, matrices[name])
    return (
        others[name]()
        if name in others
        else getattr(ImageEnhance, name.title())(PILLOW).enhance(1 + level * factor)
    )


SIGNED = [
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
    "rotate",
    "brightness",
    "color",
    "contrast",
    "sharpness",
]
UNSIGNED = ["identity", "posterize", "solarize", "autocontrast", "equalize"]


def matches(images, candidates):
    """The index of the candidate that each image equals."""
    candidates = np.stack(candidates)
    errors = [(candidates != image).mean((1, 2, 3)) for image in images]
    assert max(error.min() for error in errors) < 0.001
    return [error.argmin() for error in errors]


def test_rand_augment_draws_every_operation_with_either_sign():
    candidates = [changed(name, level) for name in SIGNED for level in (0.7, -0.7)] + [
        changed(name, 0.7) for name in UNSIGNED
    ]
    assert len(set(matches(each("rand_augment", [RGB] * 300, n=1, m=21), candidates))) == len(
        candidates
    )
    shifts = [
        PILLOW.transform(PILLOW.size, Image.AFFINE, (1, 0, shift, 0, 1, 0)) for shift in (18, -18)
    ]
    twice = each("rand_augment", [RGB] * 30, operations=["translate_x"])
    assert all(any((image == shift).all() for image in twice) for shift in shifts)
    assert "'m' must be below 31" in refusal("rand_augment", RGB, m=31, status=1)


def test_trivial_augment_draws_magnitudes():
    wide = {"shear": 0.99, "shifts": (32, 32), "degrees": 135, "factor": 0.99, "bits": 6}
    candidates = [
        changed(name, level, **wide)
        for name in SIGNED + UNSIGNED
        for level in (-1, -0.5, 0, 0.5, 1)
    ]
    assert (
        len(
            set(
                matches(each("trivial_augment_wide", [RGB] * 400, num_magnitude_bins=3), candidates)
            )
        )
        > 38
    )


def mixed(op, count, **arguments):
    """Gives each result with its own image, its partner's and its share."""
    images = [np.full((3, 20, 30), index % 8, "f4") for index in range(count)]
    labels = [np.eye(8, dtype="f4")[index % 8] for index in range(count)]
    found = each(op, images, labels, named="CHW", outputs=["image", "label"], **arguments)
    for index, (image, label) in enumerate(zip(*found, strict=True)):
        own, partner = index % 8, (index - 1) % 8
        assert abs(label[own] + label[partner] - 1) < 1e-6
        yield image, own, partner, label[own]


def test_mixup_blends_by_a_beta_draw():
    shares = []
    for image, own, partner, share in mixed("mixup", 800, alpha=0.3):
        assert np.abs(image - (share * own + (1 - share) * partner)).max() < 1e-5
        shares.append(share)
    assert abs(np.mean(shares) - 0.5) < 0.05 and abs(np.var(shares) - 1 / (4 * 1.6)) < 0.012
    assert "resize them first" in each(
        "mixup", [RGB, RGB[1:]], [np.float32([1])] * 2, outputs=["image"], status=1
    )


def test_cutmix_weighs_labels_by_area():
    results = list(mixed("cutmix", 64))
    for image, own, partner, share in results:
        assert abs(np.mean(image == own) - share) < 1e-5
        pasted = image[0] == partner
        assert (pasted == np.outer(pasted.any(1), pasted.any(0))).all()
    assert 0.5 < np.mean([result[3] for result in results]) < 0.85
