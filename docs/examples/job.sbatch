#!/bin/bash
#SBATCH --gpus=4 --ntasks=4
settings=$(nsysup env 2025.5.1) || exit
eval "$settings"
srun nsysup profile --output=run -- python train.py # One report a rank: run-rank0, run-rank1, ...
