# A faster `small`, with one stage and a narrow last stage, in a run that is sized for a GPU. It has not been run.
_BASE_: gpu.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 0
  RESNETS:
    DEPTH: 10
    BASE_WIDTH: 32
    IMAGENET_WEIGHTS: ""
    OUT_FEATURES: [res3, res4]
  WDC:
    ENABLED: False
  FPN:
    OUT_CHANNELS: 32
    DEFORMABLE: False
  SPARSE_RCNN:
    NUM_STAGES: 1
    NUM_PROPOSALS: 32
    TRAIN_PROPOSALS: 48
    WIDTH: 64
    NUM_HEADS: 4
    FEEDFORWARD: 128
  LAST_STAGE:
    NAME: NarrowCropNet
INPUT:
  JITTER: 0.3
SOLVER:
  BASE_LR: 0.006
  BACKBONE_MULTIPLIER: 1.0
  WEIGHT_DECAY: 0.04
OUTPUT_DIR: output/general/small_gpu
