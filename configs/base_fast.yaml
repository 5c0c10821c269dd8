# Our recipe at laptop size. docs/recipe.md says what each departure from the paper brings.
_BASE_: base.yaml
MODEL:
  PIXEL_MEAN: [0.0] # so that padding is black, like calm sea and nodata
  PIXEL_STD: [57.6]
  RESNETS:
    DEPTH: 18
    OUT_FEATURES: [res2, res3, res4]
  WDC:
    STAGES: [res4]
  FPN:
    OUT_CHANNELS: 64
  PEMA:
    BIN_EMBEDDING: True
    CENTRED_POSITION: True
  SPARSE_RCNN:
    IMAGE_PROPOSALS: True
    NUM_PROPOSALS: 100
    TRAIN_PROPOSALS: 32
    NUM_STAGES: 2
    WIDTH: 128
    FEEDFORWARD: 256
    BOX_LAYERS: 1
    DELTA_WEIGHTS: [10.0, 10.0, 5.0, 5.0]
    ROI_CONTEXT: 1.4
    ROI_READOUT: True
    OVERLAP_ATTENTION: True
  SET_LOSS:
    IOU_SCORES: True
INPUT:
  FORMAT: L
  MIN_SIZE_TEST: 0
  JITTER: 0.5
  MOSAIC:
    ENABLED: True
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.001
  BACKBONE_MULTIPLIER: 0.5
  TAP_MULTIPLIER: 0.2
  WEIGHT_DECAY: 0.05
  WEIGHT_DECAY_NORM: 0.0
  WEIGHT_DECAY_BIAS: 0.0
  LR_SCHEDULER_NAME: WarmupLinearLR
  WARMUP_ITERS: 50
  MAX_ITER: 2500
  CHECKPOINT_PERIOD: 250
