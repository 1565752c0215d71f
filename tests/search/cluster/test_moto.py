"""The top-level cluster.yaml against moto, with a lab host standing in for each instance."""

import json
import subprocess
import threading

import pytest
import yaml

from support import ROOT, wait_until

pytestmark = pytest.mark.cluster

PREPARE = """
import boto3
ec2 = boto3.resource("ec2")
vpc = ec2.create_vpc(CidrBlock="10.77.0.0/16")
print(ec2.create_subnet(VpcId=vpc.id, CidrBlock="10.77.1.0/24", AvailabilityZone="us-west-2a").id)
"""
# Prints the instances every second. A key pair is imported so that lab hosts accept its key.
WATCH = """
import boto3, json, time
ec2 = boto3.resource("ec2")
ec2.import_key_pair(KeyName="lab", PublicKeyMaterial=open(".ssh/authorized_keys", "rb").read())
while True:
    running = ec2.instances.filter(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
    kinds = {i.id: [i.private_ip_address, i.instance_type, i.instance_lifecycle] for i in running}
    print(json.dumps(kinds), flush=True)
    time.sleep(1)
"""
TASK = """
import os, time
def train(params, seed):
    time.sleep(25)
    return {"card": int(os.environ["CUDA_VISIBLE_DEVICES"])}
"""


class Cloud:
    """Boots a lab host for each running instance, and kills it when the instance goes."""

    def __init__(self, lab):
        self.lab, self.running, self.worker_counts = lab, {}, [0]
        lab.write("watch.py", WATCH)
        self.watcher = lab.start("launcher", "python watch.py", stdout=subprocess.PIPE)
        self._follow(self.watcher.stdout.readline())
        threading.Thread(
            target=lambda: [*map(self._follow, self.watcher.stdout)], daemon=True
        ).start()

    def _follow(self, line):
        now = json.loads(line)
        for name in now.keys() - self.running.keys():
            self.lab.do("boot", name[:12], now[name][0])
        for name in self.running.keys() - now.keys():
            self.lab.do("kill", name[:12])
        self.running = now
        workers = sum(kind[1:] == ["g6.2xlarge", "spot"] for kind in now.values())
        if workers != self.worker_counts[-1]:
            self.worker_counts.append(workers)


def test_workers_scale_from_zero_to_two_and_back(lab):
    moto = "MOTO_IAM_LOAD_MANAGED_POLICIES=true python -m moto.server -H 10.77.0.2 -p 5555"
    lab.on("launcher", f"setsid -f env {moto} > moto.log 2>&1")
    wait_until(lambda: "Running on" in (lab.home("launcher") / "moto.log").read_text())
    lab.write("prepare.py", PREPARE)
    subnet = lab.on("launcher", "python prepare.py").split()[-1]
    cloud = Cloud(lab)

    # All that differs from the real file: the network, the key, and less patience with idle nodes.
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    config["provider"]["use_internal_ips"] = True  # moto invents public addresses that really exist
    config["auth"]["ssh_private_key"] = "~/.ssh/lab"
    config["idle_timeout_minutes"] = 0.5
    for kind in config["available_node_types"].values():
        kind["node_config"] |= {"KeyName": "lab", "SubnetIds": [subnet]}
    lab.write("cluster.yaml", config)
    lab.on("launcher", "ray up -y cluster.yaml")
    assert [kind[1] for kind in cloud.running.values()] == ["m7i.large"]

    lab.write("task.py", TASK)
    lab.write("s.yaml", {"task": "task.py:train", "seeds": 4, "resources": {"gpu": 0.5}})
    log = lab.on("launcher", "gensweep submit s.yaml --follow --cluster cluster.yaml")
    assert "Waiting for a node with 1 CPU and 0.5 GPU" in log
    assert log.count(": finished") == 4
    wait_until(lambda: cloud.worker_counts[-1] == 0, 240)
    assert max(cloud.worker_counts) == 2
    lab.on("launcher", "ray down -y cluster.yaml")
    wait_until(lambda: not cloud.running)
