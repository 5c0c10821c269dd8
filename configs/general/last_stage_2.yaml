# A second, gentler leg of the last stage. Its result is the one that the shipped models share.
_BASE_: last_stage.yaml
MODEL:
  WEIGHTS: output/general/last_stage/model.safetensors
INPUT:
  JITTER: 0.4
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.002
  MAX_ITER: 4000
  EMA_DECAY: 0.998
SEED: 8
OUTPUT_DIR: output/general/last_stage_2
