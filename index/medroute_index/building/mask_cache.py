"""An on-disk cache of each consultation's masked spans, reused across builds. It has no text."""

import json
from array import array
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from medroute_core import privacy
from medroute_core.privacy.masker import MaskedText, Masker, apply_spans
from medroute_core.privacy.spans import PersonalDataSpan
from medroute_core.system.atomic_write import write_file_atomically


class MaskCache:
    def __init__(self, path: Path, masker: Masker) -> None:
        self._path, self._masker = path, masker
        self._keys = np.empty(0, np.uint64)
        """Sorted. `_spans_by_key` omits the keys that have no span, which are the majority."""
        self._spans_by_key: dict[str, list[list[PersonalDataSpan]]] = {}
        self._used_keys = array("Q")
        self._used_spans: dict[str, list[list[PersonalDataSpan]]] = {}
        # A change to the settings, the tagger or the patterns changes every key.
        self._hash = blake2b(masker.model_dump_json().encode(), digest_size=8)
        for source_path in sorted(filter(Path.is_file, Path(privacy.__file__).parent.iterdir())):
            self._hash.update(source_path.read_bytes())
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as arrays:
            self._spans_by_key, self._keys = json.loads(arrays["spans"].item()), arrays["keys"]

    def mask_texts(self, texts: Sequence[str]) -> list[MaskedText]:
        text_hash = self._hash.copy()
        text_hash.update(f"{list(map(len, texts))}{''.join(texts)}".encode())
        key = int.from_bytes(text_hash.digest())
        index = int(self._keys.searchsorted(np.uint64(key)))
        if index < len(self._keys) and self._keys.item(index) == key:
            stored_spans = self._spans_by_key.get(str(key)) or [[] for _ in texts]
            spans_by_text = [[PersonalDataSpan(*span) for span in spans] for spans in stored_spans]
        else:
            spans_by_text = self._masker.find_spans(texts)
        self._used_keys.append(key)
        if any(spans_by_text):
            self._used_spans[str(key)] = spans_by_text
        return list(map(apply_spans, texts, spans_by_text, strict=True))

    def write_used_entries(self) -> None:
        with write_file_atomically(self._path) as file:
            spans = np.array(json.dumps(self._used_spans).encode())
            np.savez(file, keys=np.unique(np.array(self._used_keys, np.uint64)), spans=spans)
