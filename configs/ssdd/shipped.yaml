# Longer legs on SSDD from the result of fast.yaml, which the shipped model starts from. See docs/model_card.md.
_BASE_: fast.yaml
MODEL:
  WEIGHTS: output/ssdd/fast/model.safetensors
INPUT:
  JITTER: 0.6
  MOSAIC:
    SCALES: [0.5, 1.2]
    CROWDS: 0.08
SOLVER:
  BASE_LR: 0.0015
  MAX_ITER: 6000
  EMA_DECAY: 0.995
SEED: 1
OUTPUT_DIR: output/ssdd/shipped
