#!/usr/bin/env python3
"""Makes rows with the structure of real data, as .npy files for the benchmarks.

text384  Sentences from two dictionaries, embedded by all-MiniLM-L6-v2. This is slow without a GPU.
pca50    The first 50 principal components of text384.
sift128  SIFT descriptors of photographs and of their mirror images.

It needs `apt install dict-gcide wordnet-base mate-backgrounds` and
`pip install sentence-transformers opencv-python-headless`, and downloads the model from Hugging Face.

The text is from the GNU Collaborative International Dictionary of English (GPL) and from Princeton
University's WordNet (WordNet licence). The model is by the Sentence Transformers project (Apache 2.0). The
photographs are the MATE desktop's; /usr/share/doc/mate-backgrounds/copyright names their authors.
"""

import argparse
import gzip
import importlib
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from workload import Array

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 48
LEAST_WORDS = 4
COMPONENTS = 50
# Far below OpenCV's default, so that a dozen photographs give enough descriptors.
SIFT_CONTRAST = 0.002

# Within Debian's /usr/share.
GCIDE = Path("dictd/gcide.dict.dz")
WORDNET = Path("wordnet")
PHOTOGRAPHS = Path("backgrounds/mate/nature")


def gcide_sentences(path: Path) -> Iterator[str]:
    # Etymologies and sources are in brackets, pronunciations between backslashes, and links in braces.
    markup = re.compile(r"\[.*?\]|\\.*?\\|[{}]")
    with gzip.open(path, "rt", encoding="latin-1") as file:
        for paragraph in file.read().split("\n\n"):
            yield from re.split(r"(?<=[.;!?])\s+", markup.sub("", " ".join(paragraph.split())))


def wordnet_sentences(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("data.*")):
        for gloss in re.findall(r"\| (.*)", path.read_text("latin-1")):
            yield from gloss.replace('"', "").split(";")


def embeddings(share: Path, rows: int | None) -> Array:
    pieces = chain(gcide_sentences(share / GCIDE), wordnet_sentences(share / WORDNET))
    sentences = list(islice((text.strip() for text in pieces if len(text.split()) >= LEAST_WORDS), rows))
    model = importlib.import_module("sentence_transformers").SentenceTransformer(MODEL)
    model.max_seq_length = MOST_TOKENS
    return np.asarray(model.encode(sentences, batch_size=256, show_progress_bar=True), np.float32)


def principal_components(rows: Array) -> Array:
    _, ascending_axes = np.linalg.eigh(np.cov(rows, rowvar=False))
    return np.asarray((rows - rows.mean(axis=0)) @ ascending_axes[:, ::-1][:, :COMPONENTS], np.float32)


def sift_descriptors(share: Path, rows: int | None) -> Array:
    cv2 = importlib.import_module("cv2")
    sift = cv2.SIFT_create(contrastThreshold=SIFT_CONTRAST)

    def each() -> Iterator[Array]:
        for path in sorted((share / PHOTOGRAPHS).glob("*.jpg")):
            image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            for view in (image, cv2.flip(image, 1)):
                _, found = sift.detectAndCompute(view, None)
                yield from () if found is None else found

    return np.array(list(islice(each(), rows)), np.float32)


def save(folder: Path, name: str, rows: Array) -> None:
    np.save(folder / f"{name}.npy", rows)
    print(f"{folder / name}.npy: {len(rows):,} x {rows.shape[1]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("out", type=Path, help="the folder for the files")
    add("--rows", type=int, help="at most so many in each (default: all)")
    add("--share", type=Path, default=Path("/usr/share"), help="where the Debian packages put their data")
    options = parser.parse_args()
    if options.rows is not None and options.rows < 2:
        parser.error("--rows must be at least 2.")
    for path, package in {
        GCIDE: "dict-gcide",
        WORDNET: "wordnet-base",
        PHOTOGRAPHS: "mate-backgrounds",
    }.items():
        if not (options.share / path).exists():
            parser.error(f"{options.share / path} is missing. Install {package}, or pass --share.")

    options.out.mkdir(parents=True, exist_ok=True)
    save(options.out, "sift128", sift_descriptors(options.share, options.rows))
    text = embeddings(options.share, options.rows)
    save(options.out, "text384", text)
    save(options.out, "pca50", principal_components(text))


if __name__ == "__main__":
    main()
