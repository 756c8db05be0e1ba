"""Extracts the drug names of drug-named-entity-recognition (MIT) into a model directory.

The library takes over a second and 300 MB to import, so serving reads this small table instead.
"""

import json
import re
from pathlib import Path

from medroute_core.text.word_frequency import get_zipf_frequency

_NAME = re.compile(r"[a-z]{4,}(?: [a-z]+)?")
_MAX_SYNONYM_ZIPF = 3.4
"""A more frequent synonym is an ordinary word in most questions: "caps", "armour"."""
_DRUG_CLASS = re.compile(r"agents|inhibitors|drugs")
"""A class does not conflict with one of its members."""


def write_drug_names(path: Path) -> None:
    from drug_named_entity_recognition.drugs_finder import drug_variant_to_canonical

    canonical_names = {
        name: canonical
        for name, (canonical, *_) in drug_variant_to_canonical.items()
        if _NAME.fullmatch(name)
        and not _DRUG_CLASS.search(canonical)
        and (name == canonical or get_zipf_frequency(name) <= _MAX_SYNONYM_ZIPF)
    }
    path.write_text(json.dumps(canonical_names, sort_keys=True), encoding="utf-8")
