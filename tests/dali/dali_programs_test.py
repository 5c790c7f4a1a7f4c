"""Programs that make the calls of DALI's examples and of MLPerf's loaders."""

import math

import dali_programs
import numpy as np
import pytest
import synthetic
import torch
import videos
from peers import MEAN, STD
from PIL import Image

from headrace import dali
from headrace.dali import Pipeline, fn, ops, types
from headrace.dali.auto_aug import auto_augment, trivial_augment
from headrace.dali.pipeline.experimental import pipeline_def
from headrace.dali.plugin.pytorch import (
    DALIClassificationIterator,
    DALIGenericIterator,
    LastBatchPolicy,
)

RUN = {"batch_size": 6, "num_threads": 2, "device_id": 0, "seed": 12}
EPOCH = {"reader_name": "Reader", "last_batch_policy": LastBatchPolicy.PARTIAL, "auto_reset": True}


def whole_epoch(pipeline, *names):
    steps = [step for (step,) in DALIGenericIterator(pipeline, names, **EPOCH)]
    return [torch.cat([step[name] for step in steps]) for name in names]


def test_resnet_trains_on_each_photo_and_validates_on_its_centre(photos):
    define = pipeline_def(dali_programs.resnet, exec_dynamic=True)
    steps = list(DALIClassificationIterator(define(dali, photos, **RUN), **EPOCH))
    assert [step[0]["data"].shape for step in steps] == [
        (size, 3, 224, 224) for size in (6, 6, 6, 2)
    ]
    assert torch.cat([step[0]["label"] for step in steps]).ravel().bincount().tolist() == [5] * 4
    images, _ = whole_epoch(define(dali, photos, False, **RUN), "image", "label")
    photo = Image.open(photos / "class 0" / "00.jpg")
    side = 224 * 170 / 256
    # The scaled width is 452, so the window is centred exactly.
    centre = photo.resize(
        (224, 224),
        Image.BILINEAR,
        ((300 - side) / 2, (170 - side) / 2, (300 + side) / 2, (170 + side) / 2),
    )
    assert np.abs(images[0].numpy().transpose(1, 2, 0) * STD + MEAN - centre).max() < 1.01


@pytest.mark.parametrize(
    "policy", [auto_augment.auto_augment_image_net, trivial_augment.trivial_augment_wide]
)
def test_efficientnet_augments_most_of_its_photos(photos, policy):
    @pipeline_def(enable_conditionals=True)
    def define(layout):
        data, _ = fn.readers.file(
            name="Reader", file_root=str(photos), random_shuffle=True, pad_last_batch=True
        )
        image = fn.decoders.image_random_crop(
            data, device="cpu", random_aspect_ratio=[0.75, 4 / 3], random_area=[0.08, 1]
        )
        image = fn.resize(image, size=[64, 64], interp_type=types.INTERP_CUBIC, antialias=False)
        image = fn.flip(image, horizontal=fn.random.coin_flip(probability=0.5))
        both = policy(image, shape=[64, 64]), image
        return [
            fn.crop_mirror_normalize(each, output_layout=layout, crop=(64, 64), mean=MEAN, std=STD)
            for each in both
        ]

    changed, plain = whole_epoch(define("HWC", **RUN), "changed", "plain")
    assert changed.shape == (20, 64, 64, 3) and (changed != plain).flatten(1).any(1).sum() > 10


def test_ssd_gives_each_anchor_a_box(photos, tmp_path):
    synthetic.annotate(photos, tmp_path / "coco")
    images, boxes, labels = whole_epoch(
        pipeline_def(dali_programs.ssd)(dali, tmp_path / "coco", **RUN), "image", "boxes", "labels"
    )
    assert (images.shape, boxes.shape, labels.shape) == (
        (20, 3, 300, 300),
        (20, 8732, 4),
        (20, 8732),
    )
    assert (labels > 0).any(1).all()
    anchors = torch.tensor(dali_programs.ssd_anchors()).view(-1, 4)
    centred = torch.cat([(anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]], 1)
    torch.testing.assert_close(boxes[0][labels[0] == 0], centred[labels[0] == 0])


def test_the_video_reader_gives_windows_of_each_sequence(tmp_path):
    path = tmp_path / "film.mp4"
    videos.encode(path)

    class Sequences(Pipeline):
        def __init__(self):
            super().__init__(4, 2, 0, seed=12)
            self.read = ops.VideoReader(
                device="cpu",
                filenames=[str(path)],
                sequence_length=4,
                normalized=False,
                random_shuffle=False,
                image_type=types.RGB,
                dtype=types.UINT8,
                initial_fill=16,
                pad_last_batch=True,
            )
            self.cut = ops.Crop(crop=[64, 20], output_dtype=types.FLOAT)
            self.draw = ops.Uniform(range=(0.0, 1.0))

        def define_graph(self):
            window = self.cut(
                self.read(name="Reader"), crop_pos_x=self.draw(), crop_pos_y=self.draw()
            )
            return ops.Transpose(perm=[3, 0, 1, 2])(window)

    assert Sequences().epoch_size("Reader") == 10
    (clips,) = whole_epoch(Sequences(), "data")
    frames = np.reshape(videos.frames_in_order(path), (10, 4, 64, 96, 3))
    for clip, whole in zip(clips.permute(0, 2, 3, 4, 1).numpy(), frames, strict=True):
        assert min(np.abs(clip - whole[:, :, left : left + 20]).mean() for left in range(77)) < 1.5


def test_rnnt_gives_padded_normalized_features_and_their_lengths(tmp_path):
    synthetic.speak(tmp_path, 6)
    (tmp_path / "list").write_text(
        "".join(
            f"{path.name} {n}\n" for n, path in enumerate(sorted((tmp_path / "sounds").iterdir()))
        )
    )

    class Speech(dali.pipeline.Pipeline):
        def define_graph(self):
            data, label = ops.FileReader(
                name="Reader",
                file_root=str(tmp_path / "sounds"),
                file_list=str(tmp_path / "list"),
                shuffle_after_epoch=True,
            )()
            rate = ops.Uniform(range=[0.85, 1.15])() * 16000
            sound, _ = ops.AudioDecoder(sample_rate=None, dtype=types.FLOAT, downmix=True)(
                data, sample_rate=rate
            )
            region = map(ops.Cast(dtype=types.FLOAT), ops.NonsilentRegion(cutoff_db=-60)(sound))
            sound = ops.Slice(normalized_anchor=False, normalized_shape=False, axes=[0])(
                sound, *region
            )
            sound = sound + ops.NormalDistribution()(sound) * 1e-5
            features = ops.Compose(
                [
                    ops.PreemphasisFilter(preemph_coeff=0.97),
                    ops.Spectrogram(nfft=512, window_length=0.02 * 16000, window_step=0.01 * 16000),
                    ops.MelFilterBank(sample_rate=16000, nfilter=80, normalize=True),
                    ops.ToDecibels(multiplier=np.log(10), reference=1.0, cutoff_db=math.log(1e-20)),
                ]
            )(sound)
            return (
                ops.Pad(fill_value=0)(ops.Normalize(axes=[1])(features)),
                label,
                ops.Shapes()(features),
            )

    features, labels, shapes = whole_epoch(Speech(6, 2, 0), "features", "label", "shape")
    assert sorted(labels.ravel().tolist()) == list(range(6)) and features.shape == (
        6,
        80,
        shapes[:, 1].max(),
    )
    for sample, (_, length) in zip(features, shapes, strict=True):
        assert not sample[:, length:].any()
        torch.testing.assert_close(
            sample[:, :length].std(1, correction=0), torch.ones(80), atol=1e-3, rtol=0
        )


@pytest.mark.parametrize("is_read", [False, True])
def test_unet3d_cuts_patches_around_objects_and_keeps_the_labels_in_line(tmp_path, is_read):
    label = np.zeros((1, 30, 40, 12), np.uint8)
    label[0, 20:24, 3:8, 2:5], label[0, 2:5, 30:33, 8:] = 1, 2
    arrays = {"x": label * np.float32(10), "y": label}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)

    def volume(name):
        if not is_read:
            return fn.external_source(
                [arrays[name]], cycle=True, no_copy=True, layout="CDHW", batch=False
            )
        return fn.reshape(
            fn.readers.numpy(files=[str(tmp_path / f"{name}.npy")] * 6, seed=1), layout="CDHW"
        )

    def sometimes(changed, plain):
        heads = fn.cast(fn.random.coin_flip(probability=0.5), dtype=types.BOOL)
        return heads * changed + (heads ^ True) * plain

    with Pipeline(**RUN, py_start_method="spawn") as pipeline:
        image, mask = volume("x"), volume("y")
        start, end = fn.segmentation.random_object_bbox(
            mask,
            format="start_end",
            foreground_prob=1,
            classes=[1, 2],
            k_largest=2,
            seed=3,
            cache_objects=True,
        )
        anchor = fn.slice(
            fn.roi_random_crop(mask, roi_start=start, roi_end=end, crop_shape=[1, 8, 9, 10]),
            1,
            3,
            axes=[0],
        )
        image, mask = fn.slice(
            [image, mask],
            anchor,
            types.Constant([8, 9, 10], dtype=types.INT64),
            axis_names="DHW",
            out_of_bounds_policy="pad",
        )
        flips = {
            name: fn.random.coin_flip(probability=0.33)
            for name in ("horizontal", "vertical", "depthwise")
        }
        image = fn.flip(image, **flips) * sometimes(fn.random.uniform(range=(0.9, 1.1)), 1.0)
        image = sometimes(image + fn.random.normal(image, stddev=0.1), image)
        pipeline.set_outputs(
            image,
            fn.flip(mask, **flips),
            fn.gaussian_blur(image, sigma=fn.random.uniform(range=(0.25, 1.5))),
        )
    (step,) = next(DALIGenericIterator([pipeline], ["image", "label", "blurred"], size=-1))
    assert step["image"].shape == step["blurred"].shape == (6, 1, 8, 9, 10)
    assert torch.equal((step["image"] / 10).round(), step["label"].float())
    assert set((step["label"] > 0).flatten(1).sum(1).tolist()) <= {60, 36}
