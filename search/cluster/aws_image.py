"""Run on an AWS head before Ray starts: give its workers the image that it was started from.

cluster.yaml names the image by an SSM alias, which stays current and works in every region. Ray's
default role for the head may not read SSM, so the head must start workers by the image's own id.
"""

from pathlib import Path

import boto3
from ruamel.yaml import YAML

from gensweep.data.files import replacing


def main() -> None:
    path = Path.home() / "ray_bootstrap_config.yaml"
    yaml = YAML()
    yaml.preserve_quotes = True  # Ray reads YAML 1.1, in which a bare `no` is false
    config = yaml.load(path)
    nodes = {name: kind["node_config"] for name, kind in config["available_node_types"].items()}
    alias = nodes.pop(config["head_node_type"])["ImageId"]
    found = boto3.client("ec2", config["provider"]["region"]).describe_instances(
        Filters=[
            {"Name": "tag:ray-cluster-name", "Values": [config["cluster_name"]]},
            {"Name": "tag:ray-node-type", "Values": ["head"]},
            {"Name": "instance-state-name", "Values": ["running"]},
        ]
    )
    for node in nodes.values():
        if node["ImageId"] == alias:
            node["ImageId"] = found["Reservations"][0]["Instances"][0]["ImageId"]
    with replacing(path) as file:
        yaml.dump(config, file)


if __name__ == "__main__":
    main()
