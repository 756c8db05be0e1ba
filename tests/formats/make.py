"""Write a tiny model, snapshot, store and backup in the current formats, with expected responses.

python tests/formats/make.py tests/formats/NEW_VERSION

Run it once for each new format. Never change or remove the directory of a released format.
"""

import json
import os
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))

import transformers

import medroute
from formats.probes import QUESTION, collect_responses
from medroute_training.adapters import export
from medroute_training.matching import stages
from support import (
    SAMPLE_DIRECTORY,
    Deployment,
    create_random_deberta,
    make_sentinel_consultation,
    write_random_encoder,
)


def use_tiny_adapters(encoder_directory: Path) -> None:
    """Replace the pretrained parts of a model with tiny random ones, to keep the fixture small."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder_directory)
    verifier = create_random_deberta(len(tokenizer))
    for part in (tokenizer, verifier):
        part.save_pretrained("verifier")
    os.environ["XDG_CACHE_HOME"] = str(Path("cache").absolute())
    export._merge_adapter = lambda network, _: network.eval()
    export.ENGLISH_CLASSIFIER = replace(
        export.ENGLISH_CLASSIFIER, base_model=str(encoder_directory), thresholds=(9,) * 5
    )
    export._write_gate = export._write_classifier
    export.ENGLISH_GATE = replace(export.ENGLISH_GATE, base_model=str(encoder_directory))
    export.VERIFIERS = {"english": replace(export.VERIFIERS["english"], base_model="verifier")}
    stages.write_drug_names = lambda path: path.write_text('{"advil": "ibuprofen"}')


def write_format_fixture(output_directory: Path) -> None:
    with TemporaryDirectory() as temporary_path, chdir(temporary_path):
        working_directory = Path(temporary_path)
        deployment = Deployment(working_directory, working_directory / "model", every=6)
        deployment.consultations += [
            make_sentinel_consultation("erased"),
            make_sentinel_consultation("kept", question=QUESTION),
        ]
        encoder_directory = write_random_encoder(Path("encoder"), width=12)
        use_tiny_adapters(encoder_directory)
        medroute.train(
            deployment.write_export(),
            deployment.model,
            pairs=SAMPLE_DIRECTORY / "pairs.csv",
            encoder=encoder_directory,
            home=deployment.home,
        )
        deployment.build_index()
        key = medroute.create_key("admin", home=deployment.home)
        with deployment.start_service(key=key) as service:
            feedback = {"kind": "different", "query": QUESTION, "consultation_id": "kept"}
            for method, path, body in [
                ("PUT", "/doctors/new", {"profile": "Knee pain"}),
                ("PATCH", "/doctors/d01", {"available": False, "capacity": 3}),
                ("DELETE", "/doctors/d02", None),
                ("PATCH", "/consultations/c001", {"retired": True}),
                ("POST", "/feedback", feedback),
                ("PUT", "/consultations/live", {"question": QUESTION[4:], "answer": "Rest it."}),
                ("PUT", "/cases/open", {"query": QUESTION}),
                ("PATCH", "/cases/open", {"doctor_id": "d03"}),
            ]:
                service.request(method, path, json=body).raise_for_status()
            service.delete("/consultations/erased").raise_for_status()
            expected = {"key": key, "answers": collect_responses(service)}
        medroute.erase("erased", home=deployment.home)
        ignore_caches = shutil.ignore_patterns("vectors", "masks.npz")
        shutil.copytree(deployment.home, output_directory / "home", ignore=ignore_caches)
        medroute.backup_store(output_directory / "backup.json", home=deployment.home)
        (output_directory / "expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    write_format_fixture(Path(sys.argv[1]).absolute())
