"""Encodes texts on a Ray cluster, whose nodes need medroute but no shared file system."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import ray

from medroute_core.errors import SetupError
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import EncoderSpec
from medroute_core.system.arrays import FloatArray
from medroute_core.system.parallel import limit_to_one_thread
from medroute_index.building.vector_cache import EncodeChunks


class _EncoderActor:
    def __init__(self, files_reference: Any, spec: EncoderSpec, device: Device) -> None:
        with TemporaryDirectory() as encoder_directory:
            for name, content in ray.get(files_reference).items():
                Path(encoder_directory, name).write_bytes(content)
            self._encoder = OnnxEncoder(Path(encoder_directory), spec, device)

    def __call__(self, chunk: Mapping[str, Any]) -> dict[str, Any]:
        with limit_to_one_thread():
            vectors = self._encoder.encode_texts(list(chunk["texts"]), None)
        return {"chunk_index": chunk["chunk_index"], "vectors": vectors.tobytes()}


def create_ray_encoder(
    address: str, encoder_directory: Path, spec: EncoderSpec, device: Device
) -> EncodeChunks:
    def encode_chunks(chunks: Sequence[Sequence[str]]) -> Iterator[tuple[int, FloatArray]]:
        try:
            with ray.init(address, log_to_driver=False, logging_level=logging.ERROR):
                yield from _encode_on_cluster(chunks, encoder_directory, spec, device)
        except Exception as error:  # The message of a task's error may quote its input.
            error_message = error if isinstance(error, ConnectionError) else type(error).__name__
            raise SetupError(
                f"encoding on the Ray cluster at {address} failed: {error_message}"
            ) from None

    return encode_chunks


def _encode_on_cluster(
    chunks: Sequence[Sequence[str]], encoder_directory: Path, spec: EncoderSpec, device: Device
) -> Iterator[tuple[int, FloatArray]]:
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    paths = filter(Path.is_file, encoder_directory.iterdir())
    files_reference = ray.put({path.name: path.read_bytes() for path in paths})
    resources = ray.cluster_resources()
    use_gpu = device == "cuda" or (device == "auto" and "GPU" in resources)
    resource_name = "GPU" if use_gpu else "CPU"
    if not (worker_count := min(len(chunks), int(resources.get(resource_name, 0)))):
        raise ConnectionError(f"the cluster has no {resource_name}")
    rows = [
        {"chunk_index": chunk_index, "texts": list(texts)}
        for chunk_index, texts in enumerate(chunks)
    ]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        _EncoderActor,
        fn_constructor_args=(files_reference, spec, device if use_gpu else "cpu"),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=worker_count, initial_size=worker_count
        ),
        num_cpus=1,
        num_gpus=int(use_gpu),
    )
    for row in dataset.iter_rows():
        vectors = np.frombuffer(row["vectors"], np.float32).reshape(-1, spec.width)
        yield row["chunk_index"], vectors
