"""Where pretrained weights come from: a local file or folder, or the Hugging Face hub. Only training comes here."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import AliasChoices, AliasPath, BaseModel, Field, PositiveFloat, ValidationError

from kneekit.errors import ModelError
from kneekit.models.registry import one_line

HUB_PREFIX = "hf-hub:"
USUAL_FILE = "model.safetensors"
CONFIG_FILES = ("config.json", "preprocessor_config.json")  # timm gives the normalisation in one, transformers in two
NO_PICKLE = "Pickled weights can run code, so convert them to safetensors first, as docs/how-to/weights.md shows."

_ON_THE_HUB = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?(?P<file>(?:/\w[\w.+-]*)*)")


def weights_file(source: str | Path) -> Path:
    """The file that ``model.weights`` names. One on the hub is downloaded, unless the hub's local cache has it.

    Args:
        source: A safetensors file, a folder with ``model.safetensors``, or ``hf-hub:OWNER/REPOSITORY``. That may be
            followed by ``@REVISION``, and by ``/FILE``. A path, even a mistyped one, is never sent to the hub.

    Example:
        >>> weights_file("hf-hub:microsoft/resnet-50").name
        'model.safetensors'
    """
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        return _from_the_hub(source)
    path = Path(source).expanduser()
    file = path / USUAL_FILE if path.is_dir() else path
    if not file.is_file():
        raise ModelError(
            f"{file}: model.weights names no file. Check the path. For weights on the Hugging Face hub, write "
            f"{HUB_PREFIX}OWNER/REPOSITORY."
        )
    return file


def _from_the_hub(source: str) -> Path:
    named = _ON_THE_HUB.fullmatch(source.removeprefix(HUB_PREFIX))
    if not named:
        raise ModelError(f"{source}: names no repository. Write {HUB_PREFIX}OWNER/REPOSITORY[@REVISION][/FILE].")
    file = named["file"].removeprefix("/") or USUAL_FILE
    if not file.endswith(".safetensors"):
        raise ModelError(f"{source}: is not a safetensors file. {NO_PICKLE}")
    folder, separator, name = file.rpartition("/")
    beside = [folder + separator + config for config in CONFIG_FILES] if name == USUAL_FILE else []
    return download(named["repository"], file, named["revision"], beside)


def download(repository: str, file: str, revision: str | None = None, beside: Sequence[str] = ()) -> Path:
    """A file of a repository, and those of the files ``beside`` it that exist. The local cache is asked first."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def fetch(name: str) -> Path | None:
        """None if the repository is known to have no such file."""
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except LocalEntryNotFoundError:  # the hub did not answer, which does not say that there is no such file
            raise
        except EntryNotFoundError:
            return None

    try:
        weights = fetch(file)
        for name in beside if weights else ():
            fetch(name)
    except Exception as error:  # the hub's client raises many kinds
        raise ModelError(
            f"{repository}: its weights could not be fetched ({one_line(error)}). Check the name. For a gated "
            "repository, accept its terms and set HF_TOKEN. Without a network, set model.weights to a local file."
        ) from error
    if weights is None:
        raise ModelError(
            f"{repository}: has no {file}. Name its safetensors file, as in model.weights={HUB_PREFIX}{repository}"
            f"/FILE.safetensors. {NO_PICKLE}"
        )
    return weights


def _in_a_config(name: str) -> AliasChoices:
    return AliasChoices(AliasPath("pretrained_cfg", name), name, f"image_{name}")


class Normalisation(BaseModel):
    """What the configuration of a timm or transformers folder says about the input, on a scale of 0 to 1."""

    mean: list[float] = Field([], validation_alias=_in_a_config("mean"))
    std: list[PositiveFloat] = Field([], validation_alias=_in_a_config("std"))


def read_normalisation(file: Path) -> Normalisation:
    """That of the folder whose ``model.safetensors`` this is. It may be empty."""
    configs = [file.with_name(name) for name in CONFIG_FILES] if file.name == USUAL_FILE else []
    for config in filter(Path.is_file, configs):
        try:
            found = Normalisation.model_validate_json(config.read_bytes())
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ModelError(
                f"{config}: gives no usable mean and std ({problem}). Correct that file, or move it away."
            ) from error
        if found.mean or found.std:
            return found
    return Normalisation()
