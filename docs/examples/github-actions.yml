# Steps for a job that has an nsysup checkout in ./nsysup.
- name: Install nsys
  run: |
    python3 nsysup/scripts/bootstrap.py 2025.5.1 --cli-only
    ~/.local/bin/nsysup env 2025.5.1 --format github
- run: nsys profile --output=ci python3 train.py
