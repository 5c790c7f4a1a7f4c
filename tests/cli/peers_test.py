"""Operators against peers that Debian lacks. Each skips unless this Python has its peer."""

import numpy as np
import pytest
from PIL import Image
from pipelines import apply, assert_near, each, photo

RGB = photo()


def test_colours_agree_with_dali():
    dali = pytest.importorskip("nvidia.dali")
    for op, arguments in {
        "brightness_contrast": {"brightness": 1.3, "contrast": 0.6, "brightness_shift": -0.1},
        "hsv": {"hue": 40, "saturation": 1.4, "value": 0.8},
        "color_twist": {"hue": -70, "saturation": 0.5, "contrast": 1.5, "brightness": 1.1},
        "gaussian_blur": {"window_size": 7},
    }.items():
        with dali.Pipeline(1, 1, None) as pipeline:
            pipeline.set_outputs(
                getattr(dali.fn, op)(dali.types.Constant(RGB, layout="HWC"), **arguments)
            )
        assert_near(apply(op, RGB, **arguments), pipeline.run()[0].at(0), 1)


def test_audio_agrees_with_librosa(tmp_path):
    librosa = pytest.importorskip("librosa")

    def agree(found, expected):
        assert_near(found, expected, 1e-5 * np.abs(expected).max())

    sound = np.random.default_rng(0).uniform(-0.5, 0.5, 9000).astype("f4")
    pytest.importorskip("soundfile").write(tmp_path / "a.flac", sound.reshape(-1, 2), 22050)
    file = np.fromfile(tmp_path / "a.flac", np.uint8)
    agree(
        apply("decoders.audio", file, outputs=["audio"], downmix=True, sample_rate=16000)[0],
        librosa.load(tmp_path / "a.flac", sr=16000)[0],
    )
    agree(
        apply("audio_resample", sound, in_rate=8000, out_rate=44100),
        librosa.resample(sound, orig_sr=8000, target_sr=44100),
    )
    power = (
        np.abs(librosa.stft(sound, n_fft=512, win_length=400, hop_length=160, pad_mode="reflect"))
        ** 2
    )
    agree(apply("spectrogram", sound, nfft=512, window_length=400, window_step=160), power)
    mel = librosa.feature.melspectrogram(S=power, sr=16000, n_mels=80, fmin=20, fmax=7600)
    agree(
        apply("mel_filter_bank", power, nfilter=80, sample_rate=16000, freq_low=20, freq_high=7600),
        mel,
    )
    decibels = librosa.power_to_db(mel, ref=np.max, top_db=20)
    assert_near(apply("to_decibels", mel, cutoff_db=-20), decibels, 1e-4)
    agree(
        apply("mfcc", decibels, normalize=True, lifter=22),
        librosa.feature.mfcc(S=decibels, lifter=22),
    )


def test_blur_and_policies_agree_with_torchvision():
    transforms = pytest.importorskip("torchvision.transforms")
    pillow = Image.fromarray(RGB)
    assert_near(
        apply("gaussian_blur", RGB, window_size=9),
        transforms.functional.gaussian_blur(pillow, 9),
        1,
    )
    spaces = {
        "rand_augment": (
            transforms.RandAugment()._augmentation_space(31, RGB.shape[:2]),
            [9],
            {"n": 1},
        ),
        "trivial_augment_wide": (
            transforms.TrivialAugmentWide()._augmentation_space(31),
            range(31),
            {},
        ),
    }
    nearest = transforms.InterpolationMode.NEAREST
    for op, (space, bins, arguments) in spaces.items():
        candidates = np.stack(
            [
                transforms.autoaugment._apply_op(
                    pillow, name, sign * float(levels[index] if levels.ndim else 0), nearest, None
                )
                for name, (levels, is_signed) in space.items()
                for index in bins
                for sign in ((1, -1) if is_signed else (1,))
            ]
        )
        for image in each(op, [RGB] * 300, **arguments):
            assert (np.abs(candidates.astype("i2") - image) > 1).mean((1, 2, 3)).min() < 0.02
