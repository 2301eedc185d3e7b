# nsysup mount nvcr.io/nvidia/nemo:25.07.01 --format compose --service trainer >nsys.yaml &&
#     docker compose -f compose.yaml -f nsys.yaml run trainer
services:
  trainer:
    image: nvcr.io/nvidia/nemo:25.07.01
    command: nsys profile --output=/work/run python /work/train.py
    volumes:
      - .:/work
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
