# From an SSDD model to a general one, on real and simulated ships. docs/model_card.md has the whole chain.
_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [ssdd_train, "datasets/hrsid_subset:train", "datasets/simulated:train"]
  TEST: ["datasets/hrsid_subset:val", "datasets/simulated:val"]
MODEL:
  WEIGHTS: output/ssdd/shipped_2/model.safetensors
  SPARSE_RCNN:
    TRAIN_PROPOSALS: 64
  SET_LOSS:
    SMALL_BOX: 10.0
INPUT:
  MOSAIC:
    SHARES: [0.42, 0.33, 0.25]
    SCALES: [0.5, 1.2]
    CROWDS: 0.04
    TURNED: 0.4
    RESTRETCHED: 0.15
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 1000
  EMA_DECAY: 0.99
SEED: 3
OUTPUT_DIR: output/general/first
