# The first leg of the last stage. It never sees the detector, which stays as it is.
_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [ssdd_train, "datasets/hrsid_subset:train", "datasets/mixed:train"]
  TEST: ["datasets/hrsid_subset:val"]
MODEL:
  WEIGHTS: output/general/last/model.safetensors
  MASK_ON: True
  LAST_STAGE:
    ONLY: True
  SPARSE_RCNN:
    SCORE_THRESHOLD: 0.45
    SCREEN: True
INPUT:
  JITTER: 0.6
  SHIP_CROPS:
    COUNT: 8
    SHARES: [0.48, 0.2, 0.32]
    RESTRETCHED: 0.06
SOLVER:
  BASE_LR: 0.004
  MAX_ITER: 9000
  CHECKPOINT_PERIOD: 1000
  EMA_DECAY: 0.995
SEED: 7
OUTPUT_DIR: output/general/last_stage
