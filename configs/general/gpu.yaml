# The default network and a last stage, from ImageNet in one run that is sized for a GPU. It has not been run.
_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [ssdd_train, "datasets/hrsid_subset:train", "datasets/simulated:train"]
  TEST: ["datasets/hrsid_subset:val"]
MODEL:
  MASK_ON: True
  WDC:
    FULL_RANK: False # which is faster, and a long run outgrows its start
  SPARSE_RCNN:
    TRAIN_PROPOSALS: 64
    SCORE_THRESHOLD: 0.45
    SCREEN: True
  SET_LOSS:
    SMALL_BOX: 8.0
INPUT:
  JITTER: 0.4
  MOSAIC:
    SHARES: [0.5, 0.27, 0.23]
    SCALES: [0.52, 1.05]
    CROWDS: 0.03
    TURNED: 0.3
    RESTRETCHED: 0.1
  SHIP_CROPS:
    COUNT: 2
    SHARES: [0.48, 0.2, 0.32]
    RESTRETCHED: 0.06
SOLVER:
  IMS_PER_BATCH: 32
  BASE_LR: 0.003
  WEIGHT_DECAY: 0.08
  WARMUP_ITERS: 150
  MAX_ITER: 8000
  CHECKPOINT_PERIOD: 1000
  EMA_DECAY: 0.998
SEED: 3
OUTPUT_DIR: output/general/gpu
