import inspect
import re

from ray._private.node import Node

from gensweep.search.execution.ray.private import SKIPPED_SERVICES


def test_ray_starts_the_services_that_we_skip_and_no_others_that_we_do_not_know():
    """If this fails, Ray has changed: see whether `skip_head_services` still keeps it private."""
    source = inspect.getsource(Node.start_head_processes)
    source += inspect.getsource(Node.start_ray_processes)
    started = set(re.findall(r"self\.(start_\w+)\(", source))
    assert started == {
        *SKIPPED_SERVICES,
        "start_gcs_server",
        "start_raylet",
        "start_ray_client_server",
    }
