# A gensweep cluster on your own machines. Each needs ssh, rsync, and your own Python with venv.
# Set the addresses, the user and the key; see docs/cluster.md.
cluster_name: gensweep-lab
upscaling_speed: 10.0
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519

# Run `ray up` from the root of the checkout: these paths start there.
file_mounts:
  ~/gensweep/analysis: analysis
  ~/gensweep/data: data
  ~/gensweep/search: search
  ~/gensweep/trainables: trainables
  ~/gensweep/constraints.txt: constraints.txt
  ~/gensweep/pyproject.toml: pyproject.toml
  ~/gensweep/README.md: README.md
rsync_exclude: [__pycache__]

# Every list is written out, since Ray fills a missing one with commands that install its nightly.
initialization_commands: []
setup_commands:
  # Name your own Python here, since functions travel as pickles. `gensweep doctor` compares them.
  - python=3.11; test -x ~/venv/bin/python$python || python$python -m venv --clear ~/venv
  - ~/venv/bin/pip install --quiet --constraint ~/gensweep/constraints.txt setuptools
  - >-
    rm -rf ~/gensweep/build && ~/venv/bin/pip install --quiet --no-build-isolation
    --constraint ~/gensweep/constraints.txt ~/gensweep
  - grep -q venv/bin ~/.profile || echo 'export PATH=$HOME/venv/bin:$PATH' >> ~/.profile
head_setup_commands: []
worker_setup_commands: []

# MLflow and the dashboard listen on loopback only, and are reached by ssh tunnel.
# Ray's logs hold the answers to your commands, so the umask keeps them to yourself.
# Only the first autoscaler starts the workers of a cluster of your own machines.
head_start_ray_commands:
  - ~/venv/bin/ray stop
  - >-
    umask 077; ulimit -n 65536; PATH=$HOME/venv/bin:$PATH RAY_enable_autoscaler_v2=0
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
  - >-
    mkdir -p ~/gensweep-store && setsid -f flock -w 60 ~/.gensweep-ui.lock
    ~/venv/bin/gensweep ui --store ~/gensweep-store --port 5000 --with-ray
    < /dev/null >> ~/gensweep-ui.log 2>&1; sleep 1
worker_start_ray_commands:
  - ~/venv/bin/ray stop
  - >-
    ulimit -n 65536; PATH=$HOME/venv/bin:$PATH
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
