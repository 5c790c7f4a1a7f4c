"""The native path, beside torchvision on Pillow."""

import random

import numpy as np
import pytest
import torch
from conftest import picture
from PIL import Image, ImageFile, ImageOps
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import DatasetFolder, ImageFolder
from torchvision.datasets.folder import default_loader
from torchvision.transforms import InterpolationMode, v2

import headrace as hr
from headrace import fn
from headrace.torch import DataLoader, Loader

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor", "ignore:.*Anti-alias")

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def validation(kit=v1):
    return kit.Compose(
        [kit.Resize(64), kit.CenterCrop(56), kit.ToTensor(), kit.Normalize(MEAN, STD)]
    )


def assert_same(found, expected, tolerance=1e-5):
    assert type(found) is type(expected)
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    elif isinstance(expected, Image.Image):
        assert found.mode == expected.mode and np.array_equal(found, expected)
    else:
        assert found == expected


def check(dataset, native, tolerance=1e-5, **options):
    """`native` says whether no Python is left, or is words that the explanation must have."""
    options = {"batch_size": 6} | options
    loader = DataLoader(dataset, **options)
    assert ("Python: nothing" if native is True else native) in loader.explain(), loader.explain()
    assert_same(
        list(loader), list(data.DataLoader(dataset, **options | {"num_workers": 0})), tolerance
    )
    return loader


@pytest.fixture
def folder(photos):
    """It also has files that are turned by EXIF, grey, with a palette, transparent and CMYK."""
    exif = Image.Exif()
    exif[0x0112] = 6
    image, inner = picture(1, 90, 70), photos / "class 1" / "inner"
    inner.mkdir()
    image.save(inner / "turned.JPG", exif=exif)
    for mode, name in [
        ("L", "jpg"),
        ("CMYK", "jpg"),
        ("P", "png"),
        ("RGBA", "png"),
        ("RGB", "webp"),
    ]:
        image.convert(mode).save(inner / f"{mode}.{name}")
    return photos


@pytest.mark.parametrize("kit", [v1, v2])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_validation_loop_gives_pytorchs_batches(folder, kit, workers):
    loader = check(ImageFolder(folder, validation(kit)), True, num_workers=workers)
    assert loader.profile()["trainer_python_seconds"] == 0


def test_real_photos_give_pytorchs_batches(shared):
    steps = [v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    check(ImageFolder(shared / "data/photos", v1.Compose(steps)), True, num_workers=2)


def random_transform(choices, kit):
    """Its result is certain, even if its class is a random one."""

    def side():
        return choices.randint(1, 90)

    def border():
        return {
            "padding": choices.choice([3, [2], (1, 70), (4, 0, 2, 9)]),
            "fill": choices.choice([0, 200, (7,)]),
            "padding_mode": choices.choice(["constant", "edge", "reflect", "symmetric"]),
        }

    modes = ["NEAREST", "NEAREST_EXACT", "BILINEAR", "BICUBIC", "LANCZOS"]
    mode = InterpolationMode[choices.choice(modes)]
    return choices.choice(
        [
            lambda: kit.Resize(side(), mode),
            lambda: kit.Resize([side() + 8], mode, max_size=100),
            lambda: kit.Resize((side(), side()), mode, antialias=False),
            lambda: kit.CenterCrop(choices.choice([side(), (side(), side())])),
            lambda: kit.Pad(**border()),
            lambda: kit.RandomHorizontalFlip(choices.choice([0, 1])),
            lambda: kit.RandomVerticalFlip(1),
            lambda: kit.Grayscale(choices.choice([1, 3])),
            lambda: kit.RandomApply([random_transform(choices, kit)], p=choices.choice([0, 1])),
            lambda: kit.RandomChoice([random_transform(choices, kit) for _ in "abc"], p=[0, 2, 0]),
            lambda: kit.Compose([random_transform(choices, kit) for _ in "ab"]),
            # No window of that ratio fits, so it takes the centre.
            lambda: kit.Compose(
                [
                    kit.Resize((70, 50)),
                    kit.RandomResizedCrop((side(), side()), (1, 1), (3.1, 3.1), mode),
                ]
            ),
        ]
    )()


def random_ending(choices, kit):
    endings = [[kit.ToTensor()], [kit.PILToTensor(), kit.ConvertImageDtype(torch.float32)]]
    if kit is v2:
        scaled = v2.ToDtype(torch.float32, scale=True)
        endings += [[v2.ToImage(), scaled], [v2.ToImage(), scaled, v2.ToPureTensor()]]
    steps = choices.choice(endings)
    steps += choices.choice([[], [kit.Normalize([0.4], [0.2])]])
    steps += choices.choice([[], [], [kit.RandomHorizontalFlip(1)], [kit.CenterCrop(30)]])
    return choices.choice([steps, steps, steps, [kit.PILToTensor()], []])


def test_any_chain_of_transforms_gives_torchvisions_result(tmp_path):
    (tmp_path / "a").mkdir()
    for index, size in enumerate([(61, 47), (20, 33), (128, 128)]):
        picture(index, *size).save(tmp_path / "a" / f"{index}.jpg")
    wholly_native = 0
    for seed in range(300):
        choices = random.Random(seed)
        kit = choices.choice([v1, v2])
        steps = [random_transform(choices, kit) for _ in range(choices.randint(1, 3))]
        dataset = ImageFolder(tmp_path, kit.Compose(steps + random_ending(choices, kit)))
        try:
            expected = [dataset[index] for index in range(3)]
        except ValueError:  # A side has shrunk to nothing.
            continue
        loader = DataLoader(dataset, 3, collate_fn=list)
        explanation = loader.explain()
        wholly_native += explanation.count("Why") == 1 and "Native, on" in explanation
        try:
            assert_same(next(iter(loader)), expected)
        except AssertionError as error:
            raise AssertionError(f"{seed}: {dataset.transform}") from error
    assert wholly_native > 150


@pytest.mark.parametrize("kit", [v1, v2])
@pytest.mark.parametrize(
    "make",
    [
        lambda kit: kit.RandomCrop(4),
        lambda kit: kit.RandomCrop((6, 4), padding=(1, 0, 0, 1), fill=(1, 2, 3)),
        lambda kit: kit.RandomCrop((7, 7), (1, 0), pad_if_needed=True, padding_mode="reflect"),
        lambda kit: kit.RandomResizedCrop(3, (0.5, 1)),
        lambda kit: kit.RandomApply([kit.RandomVerticalFlip(0.3), kit.Grayscale(3)], 0.7),
        lambda kit: kit.RandomChoice([kit.CenterCrop(n) for n in (1, 2, 3)], [1, 2, 5]),
    ],
)
def test_random_transforms_have_torchvisions_outcomes_and_odds(kit, make, tmp_path):
    def odds(loader):
        found = [np.asarray(image).tobytes() for batch in loader for image, _ in batch]
        return {image: found.count(image) / len(found) for image in set(found)}

    (tmp_path / "a").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a" / "0.png")
    dataset = ImageFolder(tmp_path, make(kit))
    options = {"batch_size": 500, "sampler": [0] * 2000, "collate_fn": list}
    torch.manual_seed(0), random.seed(0)
    loader = DataLoader(dataset, **options)
    found, expected = odds(loader), odds(data.DataLoader(dataset, **options))
    assert "Native, on" in loader.explain()
    for one, other in [(found, expected), (expected, found)]:
        assert all(image in other for image in one if one[image] > 0.005)
        assert max(abs(one[image] - other.get(image, 0)) for image in one) < 0.045


def test_wrappers_and_edited_samples_are_followed(folder):
    whole, other = ImageFolder(folder, validation()), ImageFolder(folder, validation(v2))
    other.transform.transforms.insert(0, v2.RandomVerticalFlip(1))
    other.samples = [(path, target + 0.5) for path, target in other.samples[::-2]]
    whole.samples[3:] = [(path, float(target)) for path, target in whole.samples[5:]]
    del whole.samples[:3]
    part, _ = data.random_split(whole, [15, len(whole) - 15])
    both = data.ConcatDataset([part, data.Subset(other, torch.tensor([4, 0, 0])), other])
    check(both, True, sampler=[-1, *range(len(both))])
    check(DatasetFolder(folder, default_loader, (".png",), validation(), allow_empty=True), True)
    other.transform = v2.Compose([v2.CenterCrop(56), v2.Grayscale(), v2.RGB(), v2.ToTensor()])
    check(both, "different forms", num_workers=1)


class Brighter(v1.Resize):
    def forward(self, image):
        return super().forward(image).point(lambda value: value + 1)


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


@pytest.mark.parametrize("workers", [0, 2])
def test_what_is_not_proved_runs_in_python(folder, workers):
    def with_steps(*steps, **keywords):
        return ImageFolder(
            folder, v1.Compose([*steps, v1.CenterCrop(32), v1.ToTensor()]), **keywords
        )

    hooked = v1.Resize(40)
    hooked.register_forward_hook(lambda _, __, image: ImageOps.invert(image))
    scaled = [v2.ToImage(), v2.Resize((9, 9)), v2.ToDtype(torch.float32, scale=True)]
    for dataset, words in [
        (
            with_steps(v1.Resize(50), Brighter(40)),
            "Brighter: it is not one of torchvision's or timm's own",
        ),
        (with_steps(hooked), "Native: nothing"),
        (with_steps(v1.Resize(50), v1.Lambda(ImageOps.exif_transpose)), "Lambda, CenterCrop"),
        (with_steps(target_transform=str), "it is the target_transform"),
        (with_steps(loader=lambda path: default_loader(path).rotate(5)), "a loader other than"),
        (WithPaths(folder, validation()), "WithPaths is not torchvision's own class"),
        (ImageFolder(folder, v2.Compose(scaled)), "put it before the conversion"),
    ]:
        check(dataset, words, 0, num_workers=workers)
    check(with_steps(), "collate_fn", 0, num_workers=workers, batch_size=None)


def test_another_default_dtype_is_followed(folder):
    torch.set_default_dtype(torch.float64)
    try:
        check(ImageFolder(folder, validation()), "default dtype is not float32")
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_change_between_epochs_is_translated_anew(folder):
    dataset = ImageFolder(folder)
    loader = DataLoader(dataset, 4, num_workers=2)
    for side in (16, 24):
        dataset.transform = v1.Compose([v1.RandomResizedCrop(side), v1.ToTensor()])
        assert {batch[0].shape[-1] for batch in loader} == {side}


@pytest.mark.parametrize("workers", [0, 2])
def test_pillow_has_the_last_word_on_odd_files(folder, workers, monkeypatch):
    odd = folder / "class 2"
    Image.fromarray(np.arange(9000, dtype=np.uint16).reshape(90, 100)).save(odd / "deep.png")
    picture(3, 80, 80).save(odd / "plain.tiff")
    (odd / "short.jpg").write_bytes((odd / "02.jpg").read_bytes()[:3000])
    dataset = ImageFolder(folder, validation())
    with pytest.raises(OSError, match="truncated") as caught:
        list(DataLoader(dataset, 4, num_workers=workers))
    assert "short.jpg" in str(caught.value.__notes__)
    skipping = DataLoader(dataset, 4, num_workers=workers, on_error="skip")
    assert sum(len(batch[1]) for batch in skipping) == len(dataset) - 1
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    check(dataset, "Native, on", num_workers=workers)
    (odd / "02.jpg").unlink()
    with pytest.raises(FileNotFoundError):
        list(DataLoader(dataset, 4, num_workers=workers))
    dataset.samples = [(odd / "deep.png", 0)] * 3
    check(dataset, "not JPEG, WebP, BMP or 8-bit PNG", num_workers=workers)


def test_images_that_cannot_be_stacked_raise_pytorchs_error(folder):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(DataLoader(ImageFolder(folder, v1.ToTensor()), 4))


@pytest.mark.parametrize("last", [v1.Normalize(MEAN, STD), v1.RandomErasing(1)], ids=type)
def test_training_is_the_same_on_any_workers_and_on_nodes(folder, pool, last):
    def two_passes(**options):
        torch.manual_seed(0)
        steps = [v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), v1.ToTensor(), last]
        with DataLoader(ImageFolder(folder, v1.Compose(steps)), 5, True, **options) as loader:
            return [*loader, *loader, *loader]

    pool.add(), pool.add()
    expected = two_passes()
    assert_same(two_passes(num_workers=2), expected, 0)
    nodes = {"nodes": f"@{pool.node_list}", "key_file": pool.key_file}
    assert_same(two_passes(num_workers=1, **nodes), expected, 0)


@pytest.mark.parametrize("debug", [False, True])
def test_apply_translates_inside_a_pipeline(photos, debug):
    mixed = v1.Compose([v1.Resize((40, 40)), ImageOps.invert, v1.FiveCrop(16)])
    gray = v1.Compose([v1.Resize((9, 9)), ImageOps.grayscale, v1.ToTensor()])

    @hr.pipeline(batch_size=20, debug=debug)
    def define():
        image = fn.decoders.image(fn.readers.file(file_root=photos)[0])
        flipped = fn.flip(hr.torch.apply(gray, image))
        return hr.torch.apply(validation(), image), hr.torch.apply(mixed, image), flipped

    ((native, crops, flipped),) = Loader(define())
    images = [image for image, _ in ImageFolder(photos)]
    assert_same(native, torch.stack([validation()(image) for image in images]))
    assert np.array_equal(crops[4], [mixed(image)[4] for image in images])
    assert_same(flipped, torch.stack([gray(image).flip(2) for image in images]), 0)
    with pytest.raises(hr.GraphError, match="uint8 image of layout HWC"):
        hr.pipeline(lambda: hr.torch.apply(gray, fn.random.uniform()))()
