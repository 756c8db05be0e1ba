import os

import pytest

from medroute_index.building import vector_cache
from support import Deployment, run_cli


@pytest.fixture(scope="module")
def cluster():
    """Two Ray nodes on loopback. The build's node has `num_cpus=0`, so the other one encodes."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    ray_cluster = Cluster()
    node_options = {"object_store_memory": 300 * 2**20, "include_dashboard": False}
    try:
        ray_cluster.add_node(num_cpus=0, **node_options)
        ray_cluster.add_node(num_cpus=2, **node_options)
        yield ray_cluster
    finally:
        ray_cluster.shutdown()


def test_encoding_on_a_cluster_gives_the_same_snapshot_as_local_encoding(
    cluster, tmp_path, model, monkeypatch
):
    deployment = Deployment(tmp_path, model)
    local_manifest = deployment.build_index(home=tmp_path / "local")
    monkeypatch.setattr(vector_cache, "CHUNK_SIZE", 40)
    assert deployment.build_index(ray=cluster.address).checksums == local_manifest.checksums


def test_without_ray_the_error_names_the_extra(deployment):
    result = run_cli(*deployment.get_build_arguments(), "--ray", "auto", without=["ray"])
    assert '".[ray]"' in result.stderr
