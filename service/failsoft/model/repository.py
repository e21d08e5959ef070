"""The models of a workspace: publishing, loading and rolling back.

    model/pipeline.joblib   the current pipeline
    model/manifest.json     its manifest
    model/versions/<id>/    both files and the reduced models, for the last few models

Two files cannot change at once, so the pipeline decides: while it is still that of the
manifest's `previous` model, that model is the current one.
"""

import hashlib
import pickle
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from failsoft.errors import ModelError
from failsoft.files.atomic import replace_bytes
from failsoft.files.formats import decode_versioned
from failsoft.model.manifest import FORMAT, Manifest, Model, migrated

PIPELINE = "pipeline.joblib"
MANIFEST = "manifest.json"
_REDUCED = "reduced.joblib"
_VERSIONS_KEPT = 5


def publish(directory: Path, model: Model) -> Manifest:
    """Make `model` the current one. Publishing the current model again changes nothing."""
    reduced = sorted(
        (sorted(lost), None if each is model.pipeline else each)  # So that it is stored once.
        for lost, each in model.reduced.items()
    )
    files = {PIPELINE: _pickled(model.pipeline), _REDUCED: _pickled(reduced)}
    manifest = replace(model.manifest, checksums={name: _sha256(files[name]) for name in files})
    manifest = replace(manifest, id=_content_id(manifest))
    replaced = last_published(directory)
    if replaced is not None and replaced.id == manifest.id:
        manifest = replace(manifest, created=replaced.created, previous=replaced.previous)
    else:
        manifest = replace(manifest, previous=replaced and replaced.id)
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest))
    for name, content in files.items():
        replace_bytes(_version_dir(directory, manifest.id) / name, content)
    for name in (MANIFEST, PIPELINE):
        replace_bytes(directory / name, files[name])
    _prune(directory, manifest)
    return manifest


def rollback(directory: Path) -> Manifest:
    """Put the previous model back, and return its manifest."""
    newest = _read_manifest(directory)
    if newest.previous is None or not _version_dir(directory, newest.previous).is_dir():
        raise ModelError(f"There is no model before {newest.id} to roll back to.")
    source = _version_dir(directory, newest.previous)
    previous = _read_manifest(source)
    _checked(source / _REDUCED, previous)
    replace_bytes(directory / PIPELINE, _checked(source / PIPELINE, previous))
    replace_bytes(directory / MANIFEST, (source / MANIFEST).read_bytes())
    return previous


def current_manifest(directory: Path) -> Manifest:
    manifest = _read_manifest(directory)
    checksum = _sha256(_read(directory / PIPELINE))
    if checksum == manifest.checksums.get(PIPELINE):
        return manifest
    for previous in _lineage(directory, manifest)[1:2]:
        if checksum == previous.checksums.get(PIPELINE):
            return previous
    raise _damaged(directory / PIPELINE)


def previous_manifest(directory: Path, manifest: Manifest) -> Manifest | None:
    """That of the model which this one replaced, if it is still kept."""
    return next(iter(_lineage(directory, manifest)[1:]), None)


def load_model(directory: Path) -> Model:
    # Importing them here spares other commands scikit-learn's import.
    from failsoft.model.column_names import contradiction
    from failsoft.model.unpickling import unpickle

    manifest = current_manifest(directory)
    version = _version_dir(directory, manifest.id)
    if _content_id(manifest) != _content_id(_read_manifest(version)):
        raise _damaged(directory / MANIFEST)
    reduced_file = version / _REDUCED
    pipeline = unpickle(_checked(directory / PIPELINE, manifest), directory / PIPELINE)
    if cause := contradiction(pipeline, manifest):
        raise ModelError(
            f"Model {manifest.id} would give wrong scores: {cause}. Run `failsoft adopt` again, "
            "without --features or with them in the fitted order."
        )
    stored = unpickle(_checked(reduced_file, manifest), reduced_file)
    reduced = {frozenset(lost): pipeline if each is None else each for lost, each in stored}
    return Model(manifest, pipeline, reduced)


def pipeline_file(directory: Path, manifest: Manifest) -> Path:
    """Where the pipeline of a model that is still kept is stored."""
    return _version_dir(directory, manifest.id) / PIPELINE


def last_published(directory: Path) -> Manifest | None:
    """The model that a new one replaces. Damage must not stand in the way of its repair."""
    for read in (current_manifest, _read_manifest):
        try:
            return read(directory)
        except ModelError:
            continue
    return None


def _lineage(directory: Path, manifest: Manifest) -> list[Manifest]:
    """A model and those before it that are still kept, newest first."""
    lineage = [manifest]
    while len(lineage) < _VERSIONS_KEPT and (previous := lineage[-1].previous):
        try:
            lineage.append(_read_manifest(_version_dir(directory, previous)))
        except ModelError:
            break
    return lineage


def _prune(directory: Path, current: Manifest) -> None:
    kept = {manifest.id for manifest in _lineage(directory, current)}
    for version in (directory / "versions").iterdir():
        if version.is_dir() and version.name not in kept:
            shutil.rmtree(version)


def _content_id(manifest: Manifest) -> str:
    content = [manifest.checksums, manifest.schema, manifest.statistics, manifest.nullable]
    if manifest.positive_index != 1:  # Only then, so that models of format 1 keep their ids.
        content.append(manifest.positive_index)
    if manifest.threshold is not None:
        content.append({"threshold": manifest.threshold})
    return _sha256(msgspec.json.encode(content, order="sorted"))[:8]


def _version_dir(directory: Path, model_id: str) -> Path:
    return directory / "versions" / model_id


def _read_manifest(directory: Path) -> Manifest:
    if not (directory / MANIFEST).exists():
        raise ModelError(f"There is no model in {directory}. Run `failsoft train` first.")
    return migrated(decode_versioned(directory / MANIFEST, Manifest, FORMAT, ModelError))


def _checked(path: Path, manifest: Manifest) -> bytes:
    content = _read(path)
    if _sha256(content) != manifest.checksums.get(path.name):
        raise _damaged(path)
    return content


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise _damaged(path) from None


def _damaged(path: Path) -> ModelError:
    return ModelError(
        f"{path} is missing, damaged or not the file that was published. "
        "Run `failsoft train` or `failsoft adopt` again, or `failsoft rollback`."
    )


def _pickled(value: object) -> bytes:
    """joblib loads it. Its own pickler may take on dill's, and the file would then need dill."""
    return pickle.dumps(value)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
