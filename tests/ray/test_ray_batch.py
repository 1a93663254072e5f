import json
import pickle
from pathlib import Path

import pytest

import nnapi
from support.adapters import list_two_adapters
from support.photos import plain, write_colour_model

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def ray_batch(tmp_path_factory, request):
    """The example, with a Ray that keeps to this machine."""
    home, monkeypatch = tmp_path_factory.mktemp("home"), pytest.MonkeyPatch()
    request.addfinalizer(monkeypatch.undo)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only, on Linux too
    monkeypatch.setenv("GRPC_DNS_RESOLVER", "native")  # which asks no name server about localhost
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or they starve beside other tests
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Even with statistics off, Ray asks the clouds' metadata servers unless this file exists.
    monkeypatch.setenv("HOME", str(home))
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES), prepend=":")
    list_two_adapters(monkeypatch)
    import ray  # which reads the environment as it loads
    import ray_batch

    cpus = 2  # one for the actor, and one to read and write
    ray.init("local", num_cpus=cpus, num_gpus=2, include_dashboard=False, object_store_memory=2**27)
    yield ray_batch
    ray.shutdown()


def test_the_example_classifies_a_folder_on_actors(ray_batch, tmp_path):
    model = write_colour_model(tmp_path / "model.onnx", ("batch", 3, 224, 224))
    photos, results = tmp_path / "photos", tmp_path / "results"
    photos.mkdir()
    expected = {f"{index}.jpg": index % 3 for index in range(40)}
    for index, (name, channel) in enumerate(expected.items()):
        (photos / name).write_bytes(plain(channel, height=30 + index))
    (photos / "short.jpg").write_bytes(plain(0)[:-30])

    ray_batch.main(
        [str(model), str(photos), str(results), "--backend=wasm", "--actors=1", "--gpus"]
    )

    rows = [
        json.loads(line) for part in results.iterdir() for line in part.read_text().splitlines()
    ]
    assert len(rows) == 41
    assert {Path(row["path"]).name: row["class"] for row in rows} == expected | {"short.jpg": -1}
    assert [row["class"] for row in rows if "cannot decode" in row["error"]] == [-1]


def test_each_actor_gets_a_gpu_of_its_own(ray_batch, tmp_path):
    import ray

    @ray.remote(num_gpus=1)
    class Reporter(ray_batch.Classifier):
        def adapter(self):
            return self.model._model.context.info["adapter_index"]

    path = write_colour_model(tmp_path / "model.onnx", ("batch", 3, 8, 8))
    model = nnapi.image.ImageModel(nnapi.load_onnx(path, nnapi.create_context()))
    actors = [Reporter.remote(pickle.dumps(model)) for _ in range(2)]
    assert sorted(ray.get([actor.adapter.remote() for actor in actors])) == [0, 1]
