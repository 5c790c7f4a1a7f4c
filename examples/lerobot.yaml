# What LeRobot's own loader gives a policy: two cameras as float CHW, the state, and 50 actions.
version: 1
batch_size: 16
seed: 1
params: {data: null}
ops:
  robot:
    op: readers.lerobot
    file_root: ${data}
    keys: [observation.images.top, observation.images.wrist, observation.state, action, task]
    delta_frames: ["action=0..49"]
    random_shuffle: true
  top: {op: crop_mirror_normalize, inputs: [robot.observation_images_top], std: 255}
  wrist: {op: crop_mirror_normalize, inputs: [robot.observation_images_wrist], std: 255}
outputs:
  observation.images.top: top
  observation.images.wrist: wrist
  observation.state: robot.observation_state
  action: robot.action
  action_is_pad: robot.action_is_pad
  task: robot.task
