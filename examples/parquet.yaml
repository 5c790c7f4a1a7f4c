# train.yaml, for a Hugging Face dataset in Parquet. `data` may be hf://datasets/OWNER/NAME/PATTERN.
version: 1
batch_size: 64
seed: 1
# Set `device` to gpu or auto to decode and augment on a GPU.
params: {data: null, device: cpu}
ops:
  files: {op: readers.parquet, paths: "${data}", columns: [image, label], random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.image], device: "${device}"}
  window: {op: random_resized_crop, inputs: [photo], size: 224}
  heads: {op: random.coin_flip}
  image:
    op: crop_mirror_normalize
    inputs: [window]
    mirror: {from: heads}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {image: image, label: files.label}
