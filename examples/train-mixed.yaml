# The training recipe for a busy GPU: decode and scale on the CPU, upload uint8, finish on the GPU.
version: 1
batch_size: 64
seed: 1
params: {data: null}
ops:
  files: {op: readers.file, file_root: "${data}", random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.data]}
  window: {op: random_resized_crop, inputs: [photo], size: 224}
  heads: {op: random.coin_flip}
  image:
    op: crop_mirror_normalize
    inputs: [window.gpu()]
    mirror: {from: heads}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {image: image, label: files.label}
