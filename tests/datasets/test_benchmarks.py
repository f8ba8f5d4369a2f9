"""The official files, made up here and served on loopback."""

import dataclasses
import gzip
import hashlib
import http.server
import importlib.metadata
import io
import socket
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cll_jax as cll
from cll_jax.datasets import benchmarks, load_dataset
from cll_jax.datasets.benchmarks import File

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 4), np.uint8)
CLASSES = np.uint8([0, 1, 2, 0, 1, 2])
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


NAMES = [file.name for file in benchmarks.BENCHMARKS["mnist"].files]
CONTENTS = dict(zip(NAMES, map(idx, (IMAGES, CLASSES, IMAGES[:2], CLASSES[:2])), strict=True))
PACKED = {name: gzip.compress(data) for name, data in CONTENTS.items()}


def point_at(monkeypatch, name, port, **changes):
    moved = dataclasses.replace(
        benchmarks.BENCHMARKS[name], address=f"http://127.0.0.1:{port}/", **changes
    )
    monkeypatch.setitem(benchmarks.BENCHMARKS, name, moved)


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            data = PACKED[self.path[1:]]
            server.requests += 1
            self.send_response(404 if server.fault == "missing" else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({"cut": data[:20], "corrupt": data[::-1]}.get(server.fault, data))

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.fault = 0, None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    files = tuple(File(name, sha256(PACKED[name]), sha256(CONTENTS[name])) for name in NAMES)
    point_at(monkeypatch, "mnist", server.server_port, files=files)
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))
    yield server
    server.shutdown()
    server.server_close()


def test_files_download_once_and_a_spoilt_cache_is_mended(server, tmp_path):
    for _ in range(2):
        data = load_dataset("mnist")
    assert server.requests == 4
    assert_array_equal(data.x_train[..., 0], IMAGES)
    assert_array_equal(data.y_test, [0, 1])
    (tmp_path / "cache/datasets/mnist" / NAMES[0]).write_bytes(b"spoilt")
    assert_array_equal(load_dataset("mnist").x_train, data.x_train)
    assert server.requests == 5


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cut", "IncompleteRead"), ("corrupt", "wrong sha256"), ("missing", "404")],
)
def test_a_failed_download_leaves_nothing_behind(server, tmp_path, fault, cause):
    server.fault = fault
    with pytest.raises(cll.InputError, match=cause):
        load_dataset("mnist")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.fault = None
    assert load_dataset("mnist").num_classes == 3


@pytest.mark.parametrize("form", ["official", "repacked", "unpacked"])
def test_files_in_the_data_folder_come_first(server, tmp_path, monkeypatch, form):
    for name, data in CONTENTS.items():
        forms = {
            "official": PACKED[name],
            "repacked": gzip.compress(data, 1, mtime=1),
            "unpacked": data,
        }
        (tmp_path / (name[:-3] if form == "unpacked" else name)).write_bytes(forms[form])
    monkeypatch.setenv("CLL_JAX_DATA", str(tmp_path))
    assert_array_equal(load_dataset("mnist").y_train, CLASSES)
    assert server.requests == 0


def test_without_a_network_the_error_says_what_to_put_where(monkeypatch, tmp_path):
    """The folder holds another set's files, under the same names."""
    for name, data in PACKED.items():
        (tmp_path / name).write_bytes(data)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, "mnist", closed.getsockname()[1])
        with pytest.raises(cll.InputError, match="Could not download") as caught:
            load_dataset("mnist", tmp_path)
    for part in (*NAMES, "--data_dir", "is not mnist's file"):
        assert part in str(caught.value)


@pytest.fixture
def kmnist(monkeypatch, tmp_path):
    """Small files in the place where torchvision unpacks Kuzushiji-MNIST, and no server."""
    folder = tmp_path / "KMNIST" / "raw"
    folder.mkdir(parents=True)
    for name, data in CONTENTS.items():
        (folder / name.removesuffix(".gz")).write_bytes(data)
    monkeypatch.setattr(benchmarks, "_MNIST_SHAPES", ((6, 5, 4), (6,), (2, 5, 4), (2,)))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, "kmnist", closed.getsockname()[1])
        yield folder


def test_torchvisions_unpacked_kmnist_is_read_with_a_warning(kmnist, tmp_path, caplog):
    for data_dir in (tmp_path, kmnist):
        assert_array_equal(load_dataset("kmnist", data_dir).x_train[..., 0], IMAGES)
    assert "with no checksum" in caplog.text
    cut = kmnist / NAMES[0].removesuffix(".gz")
    cut.write_bytes(cut.read_bytes()[:-1])
    with pytest.raises(cll.InputError, match="Cannot read the files"):
        load_dataset("kmnist", tmp_path)


def test_mnists_files_are_never_taken_for_kmnist(kmnist, server, tmp_path):
    with pytest.raises(cll.InputError, match="Its makers name no other address"):
        load_dataset("kmnist", tmp_path)
    kmnist.parent.rename(tmp_path / "MNIST")
    assert_array_equal(load_dataset("mnist", tmp_path).y_train, CLASSES)
    assert server.requests == 0


def test_cifars_planes_become_channels_in_batch_order(tmp_path):
    planes = np.random.default_rng(0).integers(0, 256, (3, 3, 32, 32), np.uint8)
    with tarfile.open(tmp_path / "c.tar.gz", "w:gz") as archive:
        for index, name in ((1, "data_batch_2"), (2, "test_batch"), (0, "data_batch_1")):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 3073
            archive.addfile(member, io.BytesIO(bytes([index]) + planes[index].tobytes()))
    arrays = benchmarks.read_cifar_archive([tmp_path / "c.tar.gz"])
    assert_array_equal(arrays["y_train"], [0, 1])
    assert_array_equal(arrays["x_test"][0, :, :, 1], planes[2, 1])


def test_cifar100_and_its_superclasses_share_one_download(server, monkeypatch):
    planes = np.random.default_rng(0).integers(0, 256, (200, 3, 32, 32), np.uint8)
    fine = np.arange(200, dtype=np.uint8) % 100
    records = np.column_stack([fine % 20, fine, planes.reshape(200, -1)])
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        parts = {"test.bin": records[150:], "train.bin": records[:150], "names.txt": fine}
        for name, part in parts.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = part.size
            archive.addfile(member, io.BytesIO(part.tobytes()))
    file = File("cifar-100-binary.tar.gz", sha256(packed.getvalue()))
    monkeypatch.setitem(PACKED, file.name, packed.getvalue())
    for name, classes in (("cifar20", fine % 20), ("cifar100", fine)):
        point_at(monkeypatch, name, server.server_port, files=(file,))
        data = load_dataset(name)
        assert_array_equal(np.concatenate([data.y_train, data.y_test]), classes)
        assert_array_equal(data.x_test[..., 2], planes[150:, 2])
    assert server.requests == 1


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "cifar20"])
def test_cifars_address_and_hash_are_those_that_tfds_records(name):
    benchmark = benchmarks.BENCHMARKS[name]
    recorded = f"tensorflow_datasets/url_checksums/{benchmark.files_of}.txt"
    path = importlib.metadata.distribution("tensorflow-datasets").locate_file(recorded)
    address, _, digest, _ = path.read_text().split()
    (file,) = benchmark.files
    assert (benchmark.address + file.name, file.sha256) == (address, digest)


def test_real_mnist_has_the_recorded_hashes(real_data):
    data = load_dataset("mnist", real_data("mnist.npz").parent)
    parts = (data.x_train[..., 0], data.y_train, data.x_test[..., 0], data.y_test)
    for file, part in zip(benchmarks.BENCHMARKS["mnist"].files, parts, strict=True):
        assert sha256(idx(part.astype(np.uint8))) == file.unpacked_sha256


@pytest.mark.extras
def test_real_fashion_mnist_survives_asymmetric_noise(monkeypatch):
    if not DEBIAN_FASHION.exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, "fashion_mnist", closed.getsockname()[1])
        settings = {"noise": "asymmetric", "noise_rate": 0.4, "epochs": 30, "evaluate_every": 30}
        (run,) = cll.sweep(dataset="fashion_mnist", data_dir=DEBIAN_FASHION, **settings)
    assert run.test_accuracy >= 0.75
