# A gensweep cluster on AWS. docs/cluster.md goes from credentials to `ray down`, costs included.
cluster_name: gensweep
max_workers: 4
upscaling_speed: 10.0
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: true  # `ray down` then keeps the head's disk, and the store on it
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # Changing this node_config makes a new head with an empty store. Pull your sweeps first.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.large
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  gpu_worker:
    min_workers: 0
    max_workers: 4
    resources: {}  # Ray looks up the instance type's CPUs and cards
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}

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
  - >-
    python=3.11; test -x ~/venv/bin/python$python ||
    (sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv &&
    python3 -m venv ~/uv && ~/uv/bin/pip install --quiet uv &&
    ~/uv/bin/uv venv --clear --seed --python $python ~/venv)
  - ~/venv/bin/pip install --quiet --constraint ~/gensweep/constraints.txt setuptools
  - >-
    rm -rf ~/gensweep/build && ~/venv/bin/pip install --quiet --no-build-isolation
    --constraint ~/gensweep/constraints.txt ~/gensweep
  - grep -q venv/bin ~/.profile || echo 'export PATH=$HOME/venv/bin:$PATH' >> ~/.profile
head_setup_commands:
  - ~/venv/bin/pip install --quiet --constraint ~/gensweep/constraints.txt boto3
worker_setup_commands: []

# MLflow and the dashboard listen on loopback only, and are reached by ssh tunnel.
# Ray's logs hold the answers to your commands, so the umask keeps them to yourself.
# Only the first autoscaler starts the workers of a cluster of your own machines.
head_start_ray_commands:
  - ~/venv/bin/python -m gensweep.search.cluster.aws_image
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
