"""Trains a small network, and resumes from its checkpoint on any number of ranks.

torchrun --nproc_per_node=2 examples/train_torch.py PHOTOS model.pt --nodes NODES
"""

import argparse
import signal
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

import headrace as hr
from headrace import fn
from headrace.torch import Loader


@hr.pipeline(seed=1, on_error="replace")
def photos(root: Path) -> dict[str, hr.Node]:
    jpeg, label = fn.readers.file(file_root=root, random_shuffle=True)
    image = fn.random_resized_crop(fn.decoders.image(jpeg), size=64)
    image = fn.crop_mirror_normalize(image, mirror=fn.random.coin_flip(), mean=128, std=64)
    return {"image": image, "label": label}


def save(path: Path, state: dict[str, Any]) -> None:
    draft = path.with_suffix(".new")
    torch.save(state, draft)
    draft.replace(path)


def train(args: argparse.Namespace) -> None:
    pipeline = photos(args.photos, batch_size=args.batch_size)
    loader = Loader(pipeline, nodes=args.nodes, key_file=args.key_file)
    layers = [nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(256, len(loader.pipeline.class_names)))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    parts = {"loader": loader, "network": network, "optimizer": optimizer}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            parts[name].load_state_dict(state)
    model = nn.parallel.DistributedDataParallel(network)

    steps = 0
    for epoch in range(loader.epoch, args.epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            samples = " ".join(map(str, loader.sample_ids))
            print(f"epoch {epoch} loss {loss:.3f} samples {samples}\n", end="", flush=True)
            if distributed.get_rank() == 0:
                save(args.checkpoint, {name: part.state_dict() for name, part in parts.items()})
            steps += 1
            if steps == args.stop_after:
                distributed.barrier()
                signal.raise_signal(signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders of images")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--nodes")
    parser.add_argument("--key-file")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="to show a crash")
    distributed.init_process_group("gloo")
    train(parser.parse_args())
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
