#!/bin/bash
#SBATCH --gpus=4 --ntasks=4
image=nvcr.io#nvidia/nemo:25.07.01
# With NSYS=system there are no mounts, and the image's own nsys runs.
mounts=$(nsysup mount "$image" --format pyxis --nsys "${NSYS:-2025.5.1}") || exit
srun --container-image="$image" --container-mounts="$PWD:/work${mounts:+,$mounts}" \
    nsys profile --output='/work/run-%q{SLURM_PROCID}' python /work/train.py
