#!/usr/bin/env bash
# The paper's run on two machines of two GPUs. From the checkout:
#   CONDA_OVERRIDE_CUDA=12.9 WDC_ENV_FILE=environment-cuda.yml scripts/run.sh true   # once, or every task builds it
#   sbatch scripts/train.slurm [CONFIG [KEY VALUE...]]
# Two minutes before its time is up the job saves and stops. Submit it again to go on.
#SBATCH --job-name=wdc-sparsercnn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=12
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

export FIRST_HOST=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun bash -c 'exec scripts/run.sh tools/train_net.py --resume \
  --num-gpus "$SLURM_GPUS_ON_NODE" --num-machines "$SLURM_NNODES" --machine-rank "$SLURM_NODEID" \
  --dist-url "tcp://$FIRST_HOST:29500" --config-file "$@"' -- "${@:-configs/ssdd/paper.yaml}"
