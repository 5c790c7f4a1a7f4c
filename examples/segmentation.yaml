# Semantic segmentation: DATA/images/NAME.jpg and DATA/masks/NAME.png take the same window and mirror.
version: 1
batch_size: 16
seed: 1
params: {data: null}
ops:
  files: {op: readers.paired, file_roots: ["${data}/images", "${data}/masks"], random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.image]}
  classes: {op: decoders.image, inputs: [files.mask], output_type: indices}
  window:
    op: random_resized_crop
    inputs: [[photo, classes]]
    size: 480
    random_area: [0.25, 1]
  heads: {op: random.coin_flip}
  mask: {op: flip, inputs: [window.1], horizontal: {from: heads}}
  image:
    op: crop_mirror_normalize
    inputs: [window.0]
    mirror: {from: heads}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {image: image, mask: mask}
