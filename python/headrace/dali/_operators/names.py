"""DALI's other names for its operators, and those that are missing."""

ALIASES = {
    "audio_decoder": "decoders.audio",
    "caffe2_reader": "readers.caffe2",
    "caffe_reader": "readers.caffe",
    "coco_reader": "readers.coco",
    "coin_flip": "random.coin_flip",
    "experimental.audio_resample": "audio_resample",
    "experimental.debayer": "debayer",
    "experimental.equalize": "equalize",
    "experimental.filter": "filter",
    "experimental.inflate": "decoders.inflate",
    "experimental.peek_image_shape": "peek_image_shape",
    "experimental.tensor_resize": "tensor_resize",
    "fast_resize_crop_mirror": "resize_crop_mirror",
    "file_reader": "readers.file",
    "mxnet_reader": "readers.mxnet",
    "nemo_asr_reader": "readers.nemo_asr",
    "normal_distribution": "random.normal",
    "numpy_reader": "readers.numpy",
    "tfrecord_reader": "readers.tfrecord",
    "transform_translation": "transforms.translation",
    "uniform": "random.uniform",
    "video_reader": "readers.video",
    "video_reader_resize": "readers.video_resize",
}
for _kind in ("", "_crop", "_random_crop", "_slice"):
    ALIASES[f"image_decoder{_kind}"] = ALIASES[f"experimental.decoders.image{_kind}"] = (
        f"decoders.image{_kind}"
    )

_IN_PYTHON = "it is rarely used; call {} in python_function"
MISSING = {
    "debayer": _IN_PYTHON.format("OpenCV's demosaicing"),
    "decoders.inflate": "it unpacks LZ4 on a GPU; call lz4 in python_function",
    "dl_tensor_python_function": "Python is given arrays; use python_function",
    "dump_image": "it is for debugging; use headrace preview, or encoders.png in headrace.fn",
    "experimental.dilate": _IN_PYTHON.format("OpenCV's dilate"),
    "experimental.erode": _IN_PYTHON.format("OpenCV's erode"),
    "experimental.inputs.video": "it serves inference; give external_source to decoders.video",
    "experimental.readers.fits": (
        "FITS is not read; use astropy in external_source, or readers.numpy"
    ),
    "jitter": "it is rarely used; give random maps to experimental.remap",
    "laplacian": "it is rarely used; give its weights to filter",
    "optical_flow": (
        "it needs NVIDIA's engine for it; compute flow beforehand, and use readers.numpy"
    ),
    "readers.caffe": (
        "LMDB is not read; use lmdb in external_source, or convert to readers.webdataset"
    ),
    "readers.caffe2": (
        "LMDB is not read; use lmdb in external_source, or convert to readers.webdataset"
    ),
    "sphere": "it is rarely used; give its maps to experimental.remap",
    "ssd_random_crop": "DALI has deprecated it; use random_bbox_crop",
    "water": "it is rarely used; give its maps to experimental.remap",
}
