# The shipped model: the fast recipe's network, trained on for real and simulated ships. See docs/model_card.md.
_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [ssdd_train, "datasets/hrsid_subset:train", "datasets/simulated:train"]
  TEST: ["datasets/hrsid_subset:val", "datasets/simulated:val"]
MODEL:
  WEIGHTS: shipped
  SPARSE_RCNN:
    TRAIN_PROPOSALS: 64
    SCREEN: True
  SET_LOSS:
    SMALL_BOX: 10.0
INPUT:
  JITTER: 0.5
  MOSAIC:
    SHARES: [0.42, 0.33, 0.25]
    SCALES: [0.5, 1.2]
    BACKGROUND: 0.25
    CROWDS: 0.04
    TURNED: 0.4
    RESTRETCHED: 0.15
SOLVER:
  BASE_LR: 0.0015
  MAX_ITER: 6000
  EMA_DECAY: 0.998
SEED: 3
OUTPUT_DIR: output/general/ships
