# Self-supervised learning as in SimCLR: two independent views of each photo.
version: 1
batch_size: 64
seed: 1
params: {data: null}
ops:
  files: {op: readers.file, file_root: "${data}", random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.data]}

  # Colours change 80% of the time, 20% of the views are grey, and half are blurred.
  a_window: {op: random_resized_crop, inputs: [photo], size: 224}
  a_jitters: {op: random.coin_flip, probability: 0.8}
  a_has_color: {op: random.coin_flip, probability: 0.8}
  a_brightness: &factor {op: random.uniform, range: [0.6, 1.4]}
  a_contrast: *factor
  a_saturation: *factor
  a_hue: {op: random.uniform, range: [-36, 36]}
  a_jittered:
    if: a_jitters
    then:
      ops:
        a_twisted:
          op: color_twist
          inputs: [a_window]
          brightness: {from: a_brightness}
          contrast: {from: a_contrast}
          saturation: {from: a_saturation}
          hue: {from: a_hue}
      result: a_twisted
    else: a_window
  a_colored: {op: hsv, inputs: [a_jittered], saturation: {from: a_has_color}}
  a_blurs: {op: random.coin_flip}
  a_sigma: {op: random.uniform, range: [0.1, 2]}
  a_soft:
    if: a_blurs
    then:
      ops:
        a_blurred: {op: gaussian_blur, inputs: [a_colored], sigma: {from: a_sigma}}
      result: a_blurred
    else: a_colored
  a_heads: {op: random.coin_flip}
  a:
    op: crop_mirror_normalize
    inputs: [a_soft]
    mirror: {from: a_heads}
    mean: &mean [123.675, 116.28, 103.53]
    std: &std [58.395, 57.12, 57.375]

  b_window: {op: random_resized_crop, inputs: [photo], size: 224}
  b_jitters: {op: random.coin_flip, probability: 0.8}
  b_has_color: {op: random.coin_flip, probability: 0.8}
  b_brightness: *factor
  b_contrast: *factor
  b_saturation: *factor
  b_hue: {op: random.uniform, range: [-36, 36]}
  b_jittered:
    if: b_jitters
    then:
      ops:
        b_twisted:
          op: color_twist
          inputs: [b_window]
          brightness: {from: b_brightness}
          contrast: {from: b_contrast}
          saturation: {from: b_saturation}
          hue: {from: b_hue}
      result: b_twisted
    else: b_window
  b_colored: {op: hsv, inputs: [b_jittered], saturation: {from: b_has_color}}
  b_blurs: {op: random.coin_flip}
  b_sigma: {op: random.uniform, range: [0.1, 2]}
  b_soft:
    if: b_blurs
    then:
      ops:
        b_blurred: {op: gaussian_blur, inputs: [b_colored], sigma: {from: b_sigma}}
      result: b_blurred
    else: b_colored
  b_heads: {op: random.coin_flip}
  b:
    op: crop_mirror_normalize
    inputs: [b_soft]
    mirror: {from: b_heads}
    mean: *mean
    std: *std
outputs: {first: a, second: b}
