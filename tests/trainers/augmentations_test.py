"""Random transforms beside torchvision's and timm's own: the same pixels, with the same odds."""

import collections

import numpy as np
import pytest
import timm.data
import torch
from conftest import picture
from PIL import Image
from timm.data import auto_augment as timm_policies
from timm.data.random_erasing import RandomErasing as TimmErasing
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

import headrace as hr
from headrace import fn
from headrace.torch import DataLoader

NEAREST, BILINEAR, BICUBIC = (
    InterpolationMode[name] for name in ("NEAREST", "BILINEAR", "BICUBIC")
)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Its colours leave room at both ends, so that autocontrast and equalize change it.
PHOTO = picture(3, 11, 8).resize((45, 34), Image.BICUBIC).point(lambda value: value * 3 // 4 + 20)


@pytest.fixture(autouse=True)
def seeded_peers():
    timm.utils.random_seed(1)


def run(define, count, batch_size=50):
    def graph():
        fn.readers.range(count=count, preserve=True)
        return define()

    with hr.pipeline(graph, batch_size=batch_size, seed=2)() as pipeline:
        assert ("python_function" in repr(pipeline)) == getattr(define, "has_python", False)
        steps = [step if isinstance(step, tuple) else (step,) for step in pipeline]
    return [
        [np.array(sample) for step in steps for sample in step[output]]
        for output in range(len(steps[0]))
    ]


def ours(transform, count=1, photo=PHOTO):
    return run(
        lambda: hr.torch.apply(transform, fn.declare(np.atleast_3d(photo), layout="HWC")), count
    )[0]


def theirs(transform, count=1, photo=PHOTO):
    return [np.atleast_3d(transform(photo)) for _ in range(count)]


def share_off(found, expected, levels=0):
    assert found.shape == expected.shape
    return np.mean(np.abs(found.astype(float) - expected) > levels)


def assert_one_distribution(found, expected):
    """Kolmogorov and Smirnov's test of each column, which chance fails once in 100,000 times."""
    found, expected = (
        np.reshape(rows, (len(rows), -1)).astype(float).round(4) for rows in (found, expected)
    )
    bound = 2.5 * np.sqrt(1 / len(found) + 1 / len(expected))
    for column, (left, right) in enumerate(zip(found.T, expected.T, strict=True)):
        points = np.concatenate([left, right])
        shares = [
            np.searchsorted(np.sort(side), points, "right") / len(side) for side in (left, right)
        ]
        assert np.abs(shares[0] - shares[1]).max() < bound, column


def traits(images):
    """Numbers that colours, sharpness and geometry each change."""

    def of(image):
        image = image.astype(float)
        rough = np.abs(np.diff(image, axis=1)).mean()
        corners = image[:6, :6].mean(), image[-6:, :6].mean(), image[:6, -6:].mean()
        return [*image.shape, *image.mean(axis=(0, 1)), image.std(), rough, *corners]

    return np.round([of(image) for image in images], 0)


def certain_transforms(kit):
    for name in ("brightness", "contrast", "saturation"):
        for factor in (0, 0.37, 1.6):
            yield kit.ColorJitter(**{name: (factor, factor)})
    for hue in (-0.5, -0.13, 0.02, 0.31):
        yield kit.ColorJitter(hue=(hue, hue))
    yield from (kit.RandomGrayscale(1), kit.RandomSolarize(99.5, 1), kit.RandomPosterize(3, 1))
    yield from (kit.RandomInvert(1), kit.RandomEqualize(1), kit.RandomAutocontrast(1))
    yield from (kit.RandomAdjustSharpness(factor, 1) for factor in (0, 0.4, 2.3))
    for mode in (NEAREST, BILINEAR, BICUBIC):
        yield kit.RandomRotation((17.3, 17.3), mode, fill=90)
        yield kit.RandomRotation((-100.1, -100.1), mode, expand=True)
        yield kit.RandomRotation((33.3, 33.3), mode, center=(5, 20))
        yield kit.RandomAffine(
            (21.7, 21.7), None, (1.25, 1.25), (7.5, 7.5, -12.25, -12.25), mode, fill=7
        )


@pytest.mark.parametrize("kit", [v1, v2])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_fixed_parameters_give_torchvisions_pixels(kit, mode):
    photo = PHOTO.convert(mode)
    for transform in certain_transforms(kit):
        # A place that falls between two pixels, or a value between two levels, may go either way.
        allowed = 0.002 if hasattr(transform, "degrees") else 0
        assert share_off(*ours(transform, 1, photo), *theirs(transform, 1, photo)) <= allowed, (
            transform
        )
    blur = kit.GaussianBlur((5, 9), 1.3)
    assert share_off(*ours(blur, 1, photo), *theirs(blur, 1, photo), levels=1) == 0


def test_hue_turns_as_pillow_does_for_every_colour():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3].copy()
    turn = v1.ColorJitter(hue=(0.21, 0.21))

    def graph():
        return hr.torch.apply(
            turn, fn.external_source([colours], layout="HWC", shape=colours.shape)
        )

    with hr.pipeline(graph, batch_size=1)() as pipeline:
        assert np.array_equal(next(iter(pipeline))[0], turn(Image.fromarray(colours)))


def test_every_magnitude_solarizes_and_posterizes_as_in_torchvision():
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, 2))
    for magnitude in range(31):
        expected = {image.tobytes() for image in theirs(v1.RandAugment(1, magnitude), 250, ramp)}
        for name in ("solarize", "posterize"):

            def define(settings={"m": magnitude, "operations": name}):  # noqa: B006
                return fn.rand_augment(fn.declare(np.asarray(ramp), layout="HWC"), n=1, **settings)

            assert run(define, 1)[0][0].tobytes() in expected, (name, magnitude)


def timm_policy(kind, text, **settings):
    settings = {"translate_const": 15, "img_mean": (124, 116, 104)} | settings
    return getattr(timm_policies, f"{kind}_transform")(text, settings)


FINITE = {
    "rand": lambda: v1.RandAugment(1, 11, interpolation=BILINEAR, fill=[9, 80, 200]),
    "rand v2": lambda: v2.RandAugment(1, 30),
    "trivial": lambda: v2.TrivialAugmentWide(4, interpolation=BILINEAR),
    "imagenet": lambda: v1.AutoAugment(interpolation=BICUBIC),
    "cifar10": lambda: v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10, BILINEAR),
    "svhn": lambda: v1.AutoAugment(v1.AutoAugmentPolicy.SVHN, BILINEAR),
    "jitter": lambda: v2.ColorJitter((0.6, 0.6), (1.4, 1.4), (1.7, 1.7), (0.1, 0.1)),
    "timm rand": lambda: timm_policy("rand_augment", "rand-m7-n1"),
    "timm rising": lambda: timm_policy("rand_augment", "rand-m9-n1-inc1-p0.9"),
    "timm weights": lambda: timm_policy("rand_augment", "rand-m6-n1-t3aw"),
    "timm v0": lambda: timm_policy("auto_augment", "v0", interpolation=Image.BICUBIC),
    "timm original": lambda: timm_policy("auto_augment", "original", interpolation=Image.BILINEAR),
}


@pytest.mark.parametrize("name", FINITE)
def test_a_policy_gives_the_peers_images_with_the_peers_odds(name):
    transform, count = FINITE[name](), 6000
    expected, found = (
        collections.Counter(image.tobytes() for image in side(transform, count))
        for side in (theirs, ours)
    )
    known = np.array([np.frombuffer(image, np.uint8) for image in expected], np.int16)
    counts, unknown = np.zeros(len(known)), 0
    for image, times in found.items():
        errors = np.abs(known - np.frombuffer(image, np.uint8))
        nearest = errors.sum(axis=1).argmin()
        if np.mean(errors[nearest] > 1) < 0.01:
            counts[nearest] += times
        else:
            unknown += times
    assert unknown < 0.002 * count  # The peer may not have drawn its rarest images.
    wanted = np.array(list(expected.values()))
    assert np.all(np.abs(counts - wanted) <= 5 * np.sqrt(counts + wanted))


CONTINUOUS = {
    "jitter": lambda: v1.ColorJitter(0.4, 0.5, 0.6, 0.2),
    "blur": lambda: v2.GaussianBlur(7),
    "affine": lambda: v2.RandomAffine((5, 40), (0.3, 0.1), (0.6, 1.1), (0, 20, -30, 0), BILINEAR),
    "rotation": lambda: v1.RandomRotation((0, 70), expand=True),
    "perspective": lambda: v2.RandomPerspective(0.7, 0.8, fill=50),
    "resize": lambda: v2.RandomResize(10, 20),
    "augmix": lambda: v2.AugMix(),
    "mild augmix": lambda: v1.AugMix(9, 2, 2, 0.4, all_ops=False),
    "timm crop": lambda: timm.data.RandomResizedCropAndInterpolation(60, interpolation="random"),
    "timm rand": lambda: timm_policy("rand_augment", "rand-m9-mstd0.5-inc1"),
    "timm uniform": lambda: timm_policy("rand_augment", "rand-m12-n3-mstd101-mmax12"),
    "timm 3a": lambda: timm_policy("auto_augment", "3a"),
    "timm augmix": lambda: timm_policy("augment_and_mix", "augmix-m5-w4-d2"),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_draws_have_the_peers_distribution(name):
    transform = CONTINUOUS[name]()
    assert_one_distribution(traits(ours(transform, 3000)), traits(theirs(transform, 1500)))


def test_the_test_of_distributions_tells_near_ones_apart():
    with pytest.raises(AssertionError):
        assert_one_distribution(
            traits(ours(v1.ColorJitter(0.4), 3000)), traits(theirs(v1.ColorJitter(0.6), 1500))
        )


@pytest.mark.parametrize(
    "erasing",
    [
        v1.RandomErasing(0.7, value=(1, 2, 3)),
        v2.RandomErasing(1, (0.2, 0.9), (1, 4), "random"),
        TimmErasing(0.6, mode="pixel", max_count=3, device="cpu"),
        TimmErasing(1, mode="rand", device="cpu"),
    ],
    ids=repr,
)
def test_erasing_has_the_peers_rectangles_and_values(erasing):
    before = v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)])
    clean, transform = before(PHOTO).numpy(), v1.Compose([before, erasing])

    def of(image):
        erased = np.abs(image - clean).max(axis=0) > 1e-4
        rows, columns = np.nonzero(erased)
        if not rows.size:
            return [0] * 7
        values = image[:, erased]
        return [
            rows.size,
            rows.min(),
            rows.max(),
            columns.min(),
            columns.max(),
            values[0].mean(),
            values[2].std(),
        ]

    assert_one_distribution([*map(of, ours(transform, 3000))], [*map(of, theirs(transform, 1500))])


BOXES = np.float32([[2, 3, 20, 30], [30.5, 1, 44, 9.25], [0, 0, 45, 34], [40, 30, 42, 33]])
MASK = np.asarray(picture(5, 45, 34))[..., :1] // 64


def our_targets(transform, count=1, has_python=False):
    def define():
        image, mask = (fn.declare(np.asarray(part), layout="HWC") for part in (PHOTO, MASK))
        return hr.torch.apply(
            transform, image, boxes=fn.copy(BOXES), mask=mask, labels=fn.copy(np.arange(4))
        )

    define.has_python = has_python
    return list(zip(*run(define, count), strict=True))


def their_targets(transform):
    boxes = tv_tensors.BoundingBoxes(BOXES.copy(), format="XYXY", canvas_size=(34, 45))
    target = {
        "boxes": boxes,
        "mask": tv_tensors.Mask(MASK[None, ..., 0].copy()),
        "labels": torch.arange(4),
    }
    image, target = transform(PHOTO, target)
    return (
        np.asarray(image),
        target["boxes"].numpy(),
        target["mask"].numpy()[0, ..., None],
        target["labels"].numpy(),
    )


@pytest.mark.parametrize(
    ("steps", "has_python"),
    [
        ([v2.Resize((50, 29)), v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)], False),
        ([v2.Resize(20, InterpolationMode.NEAREST_EXACT), v2.RandomInvert(1)], False),
        ([v2.CenterCrop((23, 20)), v2.SanitizeBoundingBoxes()], False),
        ([v2.CenterCrop((39, 24)), v2.SanitizeBoundingBoxes(3, 100)], False),
        ([v2.Pad((1, 2, 6, 0), fill={tv_tensors.Mask: 255, "others": 3})], False),
        ([v2.RandomCrop((34, 45)), v2.RandomResizedCrop(30, (1, 1), (3.1, 3.1))], False),
        ([v2.RandomRotation((25.1, 25.1), BILINEAR), v2.SanitizeBoundingBoxes()], False),
        (
            [
                v2.RandomAffine((9.1, 9.1), None, (1.4, 1.4), (5, 5)),
                v2.ToImage(),
                v2.ToDtype(torch.float32, True),
                v2.SanitizeBoundingBoxes(),
            ],
            False,
        ),
        ([v2.RandomVerticalFlip(1), v2.ToImage(), v2.ToPureTensor()], False),
        ([v2.ToImage(), v2.ToPureTensor(), v2.RandomHorizontalFlip(1)], True),
        (
            [
                v2.Resize(20),
                v2.RandomZoomOut(side_range=(1, 1)),
                v2.CenterCrop(12),
                v2.SanitizeBoundingBoxes(),
            ],
            True,
        ),
    ],
)
def test_boxes_and_masks_follow_their_image(steps, has_python):
    transform = v2.Compose(steps)
    (image, boxes, mask, labels), expected = (
        *our_targets(transform, 1, has_python),
        their_targets(transform),
    )
    assert share_off(image, expected[0], 1e-6) < 0.002 and share_off(mask, expected[2]) < 0.002
    np.testing.assert_allclose(boxes, expected[1], atol=1e-3)
    assert labels.tolist() == expected[3].tolist()


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomResizedCrop(24),
        v2.RandomCrop((40, 20), padding=(3, 0, 1, 2), pad_if_needed=True),
        v2.RandomAffine(30, (0.2, 0.2)),
        v2.RandomPerspective(0.6),
    ],
    ids=type,
)
def test_boxes_and_masks_share_the_draws_of_their_image(transform):
    def of(sample):
        image, boxes, mask, _ = sample
        # The last two hold only if all three had the same draw.
        return [
            *boxes.ravel().round(2),
            mask.mean(),
            boxes[0, 0] * 9 + image.mean(),
            image.mean() - 99 * mask.mean(),
        ]

    expected = [of(their_targets(transform)) for _ in range(800)]
    assert_one_distribution([*map(of, our_targets(transform, 2000))], expected)


def test_a_flip_keeps_the_sizes_of_boxes_exactly():
    thin = np.float32([[left, 1, left + 1, 5] for left in range(44)])
    transform = v2.Compose(
        [v2.RandomHorizontalFlip(1), v2.SanitizeBoundingBoxes(labels_getter=None)]
    )
    _, (boxes,) = run(
        lambda: hr.torch.apply(
            transform, fn.declare(np.asarray(PHOTO), layout="HWC"), boxes=fn.copy(thin)
        ),
        1,
    )
    assert boxes.tolist() == [[44 - left, 1, 45 - left, 5] for left in range(44)]


def test_mixup_or_cutmix_is_chosen_and_drawn_once_for_a_batch():
    mix = v2.RandomChoice([v2.MixUp(alpha=0.8, num_classes=4), v2.CutMix(num_classes=4)], [1, 3])
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), mix])

    def graph():
        label = fn.readers.range(count=4000) % 4
        image = fn.cast(
            fn.declare(np.ones((20, 20, 3), np.uint8), layout="HWC") * label, dtype="uint8"
        )
        return hr.torch.apply(transform, image, labels=label)

    def of(images, labels):
        share = float(labels[0, 0])
        np.testing.assert_allclose(
            labels, share * np.eye(4) + (1 - share) * np.roll(np.eye(4), 1, 0), atol=1e-5
        )
        np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), labels @ np.arange(4), atol=1e-4)
        return share, images[0].std() > 1e-3

    with hr.pipeline(graph, batch_size=4, seed=1)() as pipeline:
        found = [of(*map(np.asarray, step)) for step in pipeline]
    batch = torch.arange(4.0).view(4, 1, 1, 1).expand(4, 3, 20, 20), torch.arange(4)
    assert_one_distribution(found, [of(*map(np.asarray, mix(*batch))) for _ in range(1000)])
    late = v2.Compose([v2.Lambda(lambda image: image), transform])
    with pytest.raises(hr.GraphError, match=r"augmentations_test.py:\d+: apply cannot mix a batch"):
        run(
            lambda: hr.torch.apply(
                late, fn.declare(np.asarray(PHOTO), layout="HWC"), labels=fn.copy(1)
            ),
            1,
        )


@pytest.mark.parametrize(
    "settings",
    [
        {
            "auto_augment": "rand-m9-mstd0.5-inc1",
            "interpolation": "random",
            "re_prob": 0.25,
            "re_mode": "pixel",
        },
        {"auto_augment": "augmix-m3-w3", "vflip": 0.5, "re_prob": 1, "re_count": 3},
        {
            "auto_augment": "3a",
            "color_jitter_prob": 0.8,
            "grayscale_prob": 0.2,
            "gaussian_blur_prob": 0.5,
        },
        {"use_prefetcher": True, "interpolation": "bicubic"},
    ],
)
def test_timms_training_transforms_are_wholly_native(photos, settings):
    dataset = ImageFolder(photos, timm.data.create_transform(64, is_training=True, **settings))
    loader = DataLoader(dataset, 10)
    assert "Python: nothing" in loader.explain(), loader.explain()
    images, _ = next(iter(loader))
    assert (images.shape, images.dtype) == ((10, 3, 64, 64), dataset[0][0].dtype)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_validation_transform_gives_timms_batches(photos, mode):
    transform = timm.data.create_transform(
        64, interpolation="bicubic", crop_pct=0.95, crop_mode=mode
    )
    dataset = ImageFolder(photos, transform)
    loader = DataLoader(dataset, 20)
    assert ("Python: nothing" in loader.explain()) == (mode != "border")
    torch.testing.assert_close(list(loader), list(data.DataLoader(dataset, 20)), atol=1e-5, rtol=0)
