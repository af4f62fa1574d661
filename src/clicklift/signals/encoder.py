"""The cosine between two texts by a pretrained sentence encoder, for logs too small to teach DSSM."""

import shutil
import tempfile
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from clicklift.arrays import Floats
from clicklift.data.log import Log
from clicklift.errors import InputError
from clicklift.settings import Settings
from clicklift.signals._cosine import Cosine, Texts
from clicklift.signals._dense import unit
from clicklift.signals._files import read_signal, write_signal
from clicklift.text.tokens import normalize

_MODEL = "model"
_TEXTS_AT_ONCE = 8192
_CHARACTERS_A_TOKEN = 16  # more than any text needs, so the rest is not even tokenized
_ONE_THREAD = threading.Lock()  # a tokenizer fails when threads share it


class EncoderSettings(Settings):
    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A name on the Hugging Face hub, or a folder."""
    ad_texts: tuple[str, ...] = ()  # read as one text; by default the first, which is the title
    max_tokens: int = Field(256, ge=4)  # of a text, or the model's own limit if that is lower
    exact: bool = True
    """Double precision. Single precision takes half the time, but a pair's last bits depend on its batch."""


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: EncoderSettings
    texts: Texts


@dataclass(frozen=True)
class Encoder(Cosine):
    """The model is copied into the signal as safetensors, so scoring never reaches the hub."""

    name = "encoder"
    settings_type: ClassVar[type[Settings]] = EncoderSettings

    settings: EncoderSettings
    folder: Path
    download: tempfile.TemporaryDirectory[str] | None = None  # holds `folder` for a signal not yet saved

    @classmethod
    def fit(cls, log: Log, settings: EncoderSettings, seed: int, earlier: Self | None = None) -> Self:
        texts, download = Texts.choose(cls.name, log.fields, settings.ad_texts), tempfile.TemporaryDirectory()
        try:
            model = _open(settings.model, local=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"signals.encoder.model: cannot load {settings.model!r}. Name a sentence-transformers model "
                f"on the Hugging Face hub, or a folder that holds one. The cause: {error}"
            ) from error
        model.save(download.name, create_model_card=False)
        return cls(texts, settings, Path(download.name), download)

    def embed(self, texts: pl.Series, of_ads: bool) -> Floats:
        model, longest = self._model, _CHARACTERS_A_TOKEN * self.settings.max_tokens
        strings = [normalize(text or "").strip()[:longest] for text in texts.to_list()]
        filled = np.flatnonzero([any(map(str.isalnum, text)) for text in strings])
        vectors = np.zeros((len(strings), model.get_embedding_dimension()), np.float32)
        encode = model.encode_document if of_ads else model.encode_query  # some models have a prompt for each
        batch_size = 256 if model.device.type == "cuda" else 8  # a CPU is fastest within its cache
        for start in range(0, len(filled), _TEXTS_AT_ONCE):
            rows = filled[start : start + _TEXTS_AT_ONCE]
            batch = [strings[row] for row in rows]
            with _ONE_THREAD:
                found = encode(batch, batch_size=batch_size, show_progress_bar=False, convert_to_tensor=True)
            vectors[rows] = unit(found.cpu().numpy())
        return vectors

    def save(self, folder: Path) -> None:
        write_signal(folder, _Manifest(settings=self.settings, texts=self.texts), {})
        shutil.copytree(self.folder, folder / _MODEL, copy_function=shutil.copyfile)
        (folder / _MODEL).chmod(folder.stat().st_mode)  # a temporary folder is for its owner alone

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, _ = read_signal(folder, _Manifest)
        return cls(manifest.texts, manifest.settings, folder / _MODEL)

    @cached_property
    def _model(self) -> Any:
        from clicklift.signals._device import device

        model = _open(str(self.folder), local=True)
        model.max_seq_length = min(self.settings.max_tokens, model.max_seq_length or self.settings.max_tokens)
        return (model.double() if self.settings.exact else model.float()).to(device())


def _open(name: str, local: bool) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        raise InputError(
            'The signal `encoder` needs its extra: run `pip install ".[encoder]"` in a clone.'
        ) from error
    disable_progress_bar()
    return SentenceTransformer(name, device="cpu", local_files_only=local, trust_remote_code=False)


SIGNAL = Encoder
