# Our recipe at ResNet-101 size, for GPUs. UNMEASURED: it builds and takes steps, but has never been trained.
_BASE_: base_fast.yaml
MODEL:
  RESNETS:
    DEPTH: 101
    OUT_FEATURES: [res2, res3, res4, res5]
  WDC:
    STAGES: [res3, res4, res5]
  FPN:
    OUT_CHANNELS: 256
  SPARSE_RCNN:
    NUM_PROPOSALS: 300
    TRAIN_PROPOSALS: 100
    NUM_STAGES: 4
    WIDTH: 256
    FEEDFORWARD: 1024
    BOX_LAYERS: 2
INPUT:
  SCALE_TEST: 1.5
  MOSAIC:
    SIZE: 640
    SCALES: [1.0, 2.2]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.001
  BACKBONE_MULTIPLIER: 0.25
  WARMUP_ITERS: 500
  MAX_ITER: 20000
  EMA_DECAY: 0.999
  CHECKPOINT_PERIOD: 1000
