"""Decides what of a DataLoader's work is native, and builds the graph for it."""

import contextlib
import dataclasses
import functools
import os
from typing import Any

from torch.utils.data import IterableDataset, default_collate

from headrace import Node, fn
from headrace.torch import _annotated
from headrace.torch._datasets import locate, parts_of, path_and_target, why_no_folder
from headrace.torch._moves import branch_on
from headrace.torch._rules.form import Form
from headrace.torch._translation import Translation, name_of, translate

PROBED_FILES = 16
MOST_VARIANTS = 100
NO_PIXEL_LIMIT = 200_000_000  # The decoder's own.
# For each of Pillow's formats that `only_as_pillow` takes, the modes that it does not.
NATIVE_FORMATS = {"JPEG": (), "MPO": (), "WEBP": (), "BMP": (), "PNG": ("I", "I;16")}


@dataclasses.dataclass
class Route:
    """With no translations, Python does everything."""

    translations: dict[Any, Translation] = dataclasses.field(default_factory=dict)  # By part.
    # What else Python must do, and why. If there is nothing, no worker is started.
    python_work: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    max_pixels: int = NO_PIXEL_LIMIT

    def __post_init__(self) -> None:
        self.variants: list[Translation] = []  # Those that need different operators.
        self._variant_of = {part: self._number(found) for part, found in self.translations.items()}

    def _number(self, translation: Translation) -> int:
        known = [(variant.moves, variant.form) for variant in self.variants]
        if (translation.moves, translation.form) in known:
            return known.index((translation.moves, translation.form))
        self.variants.append(translation)
        return len(known)

    def identity(self) -> object:
        """Equal for routes that have the same graph."""
        native = [(variant.moves, variant.form) for variant in self.variants]
        return native, bool(self.python_work), self.max_pixels

    def outputs(self) -> list[Node]:
        """Adds the native operators to the graph. They give the image, and perhaps a trail."""
        image = fn.decoders.image(
            fn.read_file(fn.feed(name="paths", dtype="uint8", ndim=1)),
            adjust_orientation=False,
            only_as_pillow=True,
            max_pixels=self.max_pixels,
        )
        tests = []
        if len(self.variants) > 1:
            number = fn.feed(name="variants", dtype="uint8", shape=[1])[0]
            tests = [number == variant for variant in range(len(self.variants) - 1)]
        scene = {"image": image}
        if self.variants[0].form.has_python_targets:
            scene["trail"] = fn.zeros(shape=[0], dtype="float64")
        branches = [functools.partial(variant.of_scene, scene) for variant in self.variants]
        return list(branch_on(tests, [*branches]).values())

    def feeds(
        self, dataset: Any, indices: list[Any], for_nodes: bool
    ) -> tuple[dict[str, list[bytes]], list[Any]]:
        """Returns what the graph needs for these samples, and their targets."""
        paths, variants, targets = [], [], []
        for index in indices:
            try:
                part, inner = locate(dataset, index)
                path, target = path_and_target(part, inner)
                path, variant = os.fsencode(path), self._variant_of[part]
            except (LookupError, TypeError, ValueError):
                path, variant, target = b"", 0, None  # Python then raises what the dataset does.
            paths.append(os.path.abspath(path) if for_nodes else path)
            variants.append(bytes([variant]))
            targets.append(target)
        return {"paths": paths, "variants": variants}, targets


def _has_foreign_files(part: Any) -> bool:
    """Such files are left to Pillow one by one, which is worth workers only if they are common."""
    from PIL import Image

    for number in range(0, len(part.samples), -(-len(part.samples) // PROBED_FILES) or 1):
        with contextlib.suppress(Exception), Image.open(part.samples[number][0]) as image:
            if image.mode in NATIVE_FORMATS.get(str(image.format), [image.mode]):
                return True
    return False


def _translation(part: Any, keeps_pil: bool) -> Translation:
    is_annotated = _annotated.kind_of(part)
    transform = part.transforms if is_annotated else part.transform
    form = _annotated.form_of(part) if is_annotated else Form()
    return translate([] if transform is None else [transform], form, keeps_pil)


def _translations(parts: list[Any], keeps_pil: bool = False) -> dict[Any, Translation]:
    found = {part: _translation(part, keeps_pil) for part in parts}
    # One batch holds one type of array, whichever parts its samples come from.
    forms = [translation.form for translation in found.values()]
    types = {(form.kind == "pil", form.scaling is None, form.channels) for form in forms}
    return found if len(types) == 1 else _translations(parts, keeps_pil=True)


def _python_work(loader: Any, translations: dict[Any, Translation]) -> list[tuple[str, str]]:
    work = []
    for part, translation in translations.items():
        if translation.rest:
            names = [name_of(transform) for transform in translation.rest]
            work.append((", ".join(names), f"{names[0]}: {translation.reason}"))
        elif translation.form.kind == "pil":
            work.append(("making PIL images", "the transform ends in one"))
        if translation.form.has_python_targets:
            work.append(("boxes and masks", "they follow what was drawn for their image"))
        elif part.target_transform is not None:
            work.append((name_of(part.target_transform), "it is the target_transform"))
    if loader.collate_fn is not default_collate or loader.batch_sampler is None:
        work.append((name_of(loader.collate_fn), "it is the collate_fn"))
    if not work and any(map(_has_foreign_files, list(translations)[:PROBED_FILES])):
        work.append(("some files", "they are not JPEG, WebP, BMP or 8-bit PNG"))
    return list(dict.fromkeys(work))


def choose_route(loader: Any) -> Route:
    def all_in_python(reason: str) -> Route:
        return Route(python_work=[(f"{name_of(loader.dataset)}, and collating", reason)])

    if not loader.native:
        return all_in_python("native is False")
    if isinstance(loader.dataset, IterableDataset):
        return all_in_python("it is an iterable dataset")
    parts = list(parts_of(loader.dataset))
    # A worker reads the size of an annotated image, so the files must be here.
    are_annotated = all(map(_annotated.kind_of, parts)) and not loader.nodes
    if not are_annotated and (reason := next(filter(None, map(why_no_folder, parts)), None)):
        return all_in_python(reason)
    translations = _translations(parts)
    if not any(translation.native for translation in translations.values()):
        # To pass on whole decoded photos would cost more than it saves.
        first = translations[parts[0]]
        return all_in_python(
            f"{name_of(first.rest[0])}: {first.reason}" if first.rest else "it has no transform"
        )
    from PIL import Image

    # Pillow warns of a larger image or refuses it, so those are left to it.
    max_pixels = min(int(Image.MAX_IMAGE_PIXELS or NO_PIXEL_LIMIT), NO_PIXEL_LIMIT)
    route = Route(translations, _python_work(loader, translations), max_pixels)
    return route if len(route.variants) <= MOST_VARIANTS else all_in_python("its parts differ")


def explain(loader: Any, route: Route) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'' if number == 1 else 'es' if noun[-1] == 's' else 's'}"

    lines = []
    if route.translations:
        threads = count(loader.threads or max(1, loader.num_workers), "thread")
        lines.append(f"Native, on {'the nodes' if loader.nodes else threads}:")
        lines.append("  reading and decoding the files")
        steps = [", ".join(map(name_of, found.native)) for found in route.translations.values()]
        lines += [f"  {names}" for names in dict.fromkeys(steps) if names]
    if not route.python_work:
        return "\n".join([*lines, "  collating", "Python: nothing"])
    workers = count(loader.num_workers, "worker process") if loader.num_workers else "this process"
    is_remote = loader.nodes and not route.translations
    lines = lines or ["Native: nothing"]
    lines.append(f"Python, {'on the nodes' if is_remote else 'in ' + workers}:")
    lines += [f"  {work}\n    Why: {reason}" for work, reason in route.python_work]
    return "\n".join(lines)
