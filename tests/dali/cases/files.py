"""Decoders and readers."""

import numpy as np
from checks import check, drawn, rounded

check(
    "decoders.image experimental.decoders.image image_decoder",
    lambda f, k: [
        f(k.jpeg),
        f(k.jpeg, output_type=k.types.BGR),
        f(k.jpeg, output_type=k.types.GRAY),
        f(k.file("photo.png")),
    ],
    note="no `ANY_DATA`",
)
check(
    "decoders.image_crop experimental.decoders.image_crop image_decoder_crop",
    lambda f, k: f(k.jpeg, crop=[11, 14], crop_pos_x=0.8),
)
check(
    "decoders.image_slice experimental.decoders.image_slice image_decoder_slice",
    lambda f, k: [
        f(k.jpeg, k.floats([0.2, 0.1]), k.floats([0.5, 0.6])),
        f(k.jpeg, start=[3, 2], shape=[9, 8]),
    ],
)
drawn(
    "decoders.image_random_crop experimental.decoders.image_random_crop image_decoder_random_crop",
    lambda f, k: f(
        k.file("large.png"), random_area=[0.1, 1], random_aspect_ratio=[0.8, 1.25], num_attempts=100
    ),
)
check(
    "peek_image_shape experimental.peek_image_shape",
    lambda f, k: [f(k.jpeg), f(k.file("photo.png"), dtype=k.INT32)],
)
check("decoders.numpy", lambda f, k: f(k.file("arrays/0.npy", "arrays/1.npy")), reference="NumPy")
check(
    "decoders.audio",
    lambda f, k: [
        *f(k.file("stereo.wav")),
        *f(k.file("stereo.wav", "mono.wav"), downmix=True),
        f(k.file("mono.wav"), dtype=k.types.INT16)[0],
    ],
)
check("io.file.read", lambda f, k: f(k.each(np.frombuffer(k.path("mono.wav").encode(), "u1"))))
check(
    "readers.file",
    lambda f, k: f(file_root=k.path("photos")),
    lambda f, k: f(files=[k.path("mono.wav"), k.path("photo.png")], labels=[7, 3]),
    lambda f, k: f(file_root=k.path("photos"), file_list=k.path("list.txt")),
    note="it also reads the folders within a class folder",
)
check(
    "readers.numpy",
    lambda f, k: f(file_root=k.path("arrays")),
    lambda f, k: f(
        file_root=k.path("arrays"),
        files=["1.npy", "0.npy"],
        roi_start=[1, 2],
        roi_shape=[2, 9],
        roi_axes=[0, 2],
        out_of_bounds_policy="pad",
        fill_value=5,
    ),
    lambda f, k: f(
        file_root=k.path("arrays"), rel_roi_start=[0.25, 0, 0.5], rel_roi_end=[1, 0.6, 1]
    ),
)
rounded(
    "readers.coco",
    lambda f, k: f(
        file_root=k.path("photos"), annotations_file=k.path("coco.json"), image_ids=True
    ),
    lambda f, k: f(
        file_root=k.path("photos"),
        annotations_file=k.path("coco.json"),
        ratio=True,
        ltrb=True,
        polygon_masks=True,
        avoid_class_remapping=True,
        skip_empty=True,
    ),
)
check(
    "readers.webdataset",
    lambda f, k: f(paths=[k.path("shard.tar")], ext=["jpg;png", "cls", "png"]),
    lambda f, k: f(paths=k.path("shard.tar"), ext="cls", dtypes=k.types.INT16),
    note="extensions match in any letter case",
)
check(
    "readers.tfrecord",
    lambda f, k: list(
        f(
            path=k.path("examples.tfrecord"),
            index_path=k.path("examples.idx"),
            features={
                "image/encoded": k.tfrecord.FixedLenFeature((), k.tfrecord.string, ""),
                "label": k.tfrecord.FixedLenFeature([1], k.tfrecord.int64, -1),
                "score": k.tfrecord.VarLenFeature(k.tfrecord.float32, 0.0),
            },
        ).values()
    ),
)
check(
    "readers.mxnet", lambda f, k: f(path=[k.path("images.rec")], index_path=[k.path("images.idx")])
)
check(
    "readers.nemo_asr", lambda f, k: f(manifest_filepaths=[k.path("manifest.json")], read_idxs=True)
)
VIDEO = {"within": 6, "note": "colour is interpolated in another way"}
check(
    "decoders.video",
    lambda f, k: [
        f(k.file("clips/a/0.mp4"), start_frame=2, sequence_length=2, stride=3),
        f(k.file("clips/a/0.mp4"), frames=[5, 1]),
    ],
    **VIDEO,
)
check(
    "experimental.readers.video",
    lambda f, k: f(
        file_root=k.path("clips"), sequence_length=2, stride=2, step=3, enable_frame_num=True
    ),
    **VIDEO,
)
check(
    "readers.video",
    lambda f, k: f(filenames=[k.path("clips/a/0.mp4")], sequence_length=2),
    reference="experimental.readers.video",
    **VIDEO,
)
check(
    "readers.video_resize",
    lambda f, k: f(filenames=[k.path("clips/a/0.mp4")], sequence_length=2, size=[9, 12]),
    reference="experimental.readers.video and resize",
    **VIDEO,
)
