# Detection as SSD trains, on DATA/images and the COCO file DATA/annotations.json.
version: 1
batch_size: 32
seed: 1
params: {data: null}
ops:
  coco:
    op: readers.coco
    file_root: "${data}/images"
    annotations_file: "${data}/annotations.json"
    ltrb: true
    ratio: true
    skip_empty: true
    random_shuffle: true
  window:
    op: random_bbox_crop
    inputs: [coco.boxes, coco.labels]
    thresholds: [0, 0.1, 0.3, 0.5, 0.7, 0.9]
    scaling: [0.3, 1]
    aspect_ratio: [0.5, 2]
  photo: {op: decoders.image, inputs: [coco.data]}
  cropped: {op: slice, inputs: [photo, window.anchor, window.shape]}
  resized: {op: resize, inputs: [cropped], size: 300}
  brightness: {op: random.uniform, range: [0.875, 1.125]}
  contrast: {op: random.uniform, range: [0.5, 1.5]}
  saturation: {op: random.uniform, range: [0.5, 1.5]}
  hue: {op: random.uniform, range: [-18, 18]}
  twisted:
    op: color_twist
    inputs: [resized]
    brightness: {from: brightness}
    contrast: {from: contrast}
    saturation: {from: saturation}
    hue: {from: hue}
  heads: {op: random.coin_flip}
  boxes: {op: bb_flip, inputs: [window.boxes], horizontal: {from: heads}}
  image:
    op: crop_mirror_normalize
    inputs: [twisted]
    mirror: {from: heads}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {image: image, boxes: boxes, labels: window.labels}
