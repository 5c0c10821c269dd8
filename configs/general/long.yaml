# A long leg from the result of first.yaml.
_BASE_: first.yaml
MODEL:
  WEIGHTS: output/general/first/model.safetensors
  SPARSE_RCNN:
    SCORE_THRESHOLD: 0.45
INPUT:
  MOSAIC:
    SHARES: [0.46, 0.34, 0.2]
    RESTRETCHED: 0.18
SOLVER:
  BASE_LR: 0.0018
  MAX_ITER: 4500
  EMA_DECAY: 0.997
SEED: 4
OUTPUT_DIR: output/general/long
