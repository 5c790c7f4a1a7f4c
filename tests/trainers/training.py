"""Trains with each framework, and records what the model was given.

As a program, it is one of two ranks, and writes what it found into the folder that it is given.
"""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
import transformers
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch.utils import data

import headrace as hr
from headrace import fn
from headrace.torch import DataLoader, Loader

SIZE, BATCH_SIZE, EPOCHS = 21, 4, 3
RANKS = int(os.environ.get("WORLD_SIZE", 1))
STEPS = 6 // RANKS  # In an epoch.


def joined(lists):
    return [item for items in lists for item in items]


class Numbers(data.Dataset):
    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        return {"labels": index, "draw": torch.rand(())}


@hr.pipeline(batch_size=BATCH_SIZE, seed=1, threads=1)
def numbers(shuffle):
    index = fn.readers.range(count=SIZE, random_shuffle=shuffle)
    return {"labels": index, "draw": fn.random.uniform()}


LOADERS = {
    "DataLoader": lambda shuffle: DataLoader(Numbers(), BATCH_SIZE, shuffle=shuffle),
    "with a worker": lambda shuffle: DataLoader(
        Numbers(), BATCH_SIZE, shuffle=shuffle, num_workers=1
    ),
    "Loader": lambda shuffle: Loader(numbers(shuffle)),
}


class Network(torch.nn.Module):
    """It draws from the global generator, as dropout does."""

    def __init__(self):
        super().__init__()
        self.layer, self.trained, self.evaluated = torch.nn.Linear(1, 1), [], []

    def forward(self, labels, draw):
        if self.training:
            self.trained.append([labels.tolist(), draw.tolist()])
        else:
            self.evaluated += labels.tolist()
        logits = self.layer(torch.rand(len(labels), 1))
        return {"loss": logits.mean(), "logits": logits}


class Module(lightning.LightningModule):
    def __init__(self, make):
        super().__init__()
        self.network, self.make = Network(), make

    def training_step(self, batch):
        return self.network(**batch)["loss"]

    def validation_step(self, batch):
        self.log("loss", self.network(**batch)["loss"], sync_dist=True, on_step=True)

    def predict_step(self, batch):
        return batch["labels"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

    def train_dataloader(self):
        return self.make(True)

    def val_dataloader(self):
        return self.make(False)


def lightning_trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    ranks = {"devices": RANKS, "strategy": "ddp", "plugins": TorchElasticEnvironment()}
    return lightning.Trainer(accelerator="cpu", **quiet, **(ranks if RANKS > 1 else {}), **options)


def with_lightning(make, folder, resume_at=None, **options):
    """A checkpoint of an epoch's end has a name that ends in "end"."""
    torch.manual_seed(0)
    module = Module(make)
    savers = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{step}end", save_top_k=-1, save_on_train_epoch_end=True),
    ]
    # Lightning saves only once in a step, so the first of these would keep the second from it.
    savers = savers[options.pop("at_ends", False)]
    trainer = lightning_trainer(max_epochs=EPOCHS, callbacks=savers, **options)
    trainer.fit(module, ckpt_path=resume_at and f"{folder}/step={resume_at}.ckpt")
    module.network.evaluated.clear()
    trainer.validate(module, verbose=False)
    return module.network.trained, module.network.evaluated


def with_accelerate(make, folder, resume_at=None):
    """As in Accelerate's own example of checkpoints."""
    torch.manual_seed(0)
    accelerator, network = Accelerator(cpu=True), Network()
    model, training, validation = accelerator.prepare(network, make(True), make(False))
    step = resume_at or 0
    if resume_at:
        accelerator.load_state(f"{folder}/{step}")
    first_epoch, done = divmod(step, len(training))
    for epoch in range(first_epoch, EPOCHS):
        is_resumed = resume_at and epoch == first_epoch
        for batch in accelerator.skip_first_batches(training, done) if is_resumed else training:
            accelerator.backward(model(**batch)["loss"])
            step += 1
            if not resume_at:
                accelerator.save_state(f"{folder}/{step}")
    accelerator.wait_for_everyone()
    evaluated = [accelerator.gather_for_metrics(batch["labels"]).tolist() for batch in validation]
    assert isinstance(training, DataLoader | Loader)
    return network.trained, joined(evaluated)


def with_transformers(make, folder, resume_at=None):
    torch.manual_seed(0)
    network, evaluated = Network(), []
    arguments = transformers.TrainingArguments(
        str(folder),
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        num_train_epochs=EPOCHS,
        save_strategy="no" if resume_at else "steps",
        save_steps=1,
    )
    trainer = transformers.Trainer(
        network,
        arguments,
        train_dataset=make(True),
        eval_dataset=make(False),
        compute_metrics=lambda found: evaluated.extend(found.label_ids.tolist()) or {},
    )
    trainer.train(resume_from_checkpoint=resume_at and f"{folder}/checkpoint-{resume_at}")
    trainer.evaluate()
    return network.trained, evaluated


FRAMEWORKS = {
    "accelerate": with_accelerate,
    "transformers": with_transformers,
    "lightning": with_lightning,
}
RESUMED_STEPS = [1, STEPS + 2, 2 * STEPS]


def record(framework, loader, folder):
    train, make = FRAMEWORKS[framework], LOADERS[loader]
    trained, evaluated = train(make, folder)
    resumed = [train(make, folder, step)[0] for step in RESUMED_STEPS]
    if framework == "lightning":
        train(make, folder, at_ends=True)
        resumed.append(train(make, folder, f"{2 * STEPS}end", at_ends=True)[0])
    return {"trained": trained, "evaluated": evaluated, "resumed": resumed}


def shared_out_already(shuffle):
    return DataLoader(
        Numbers(), BATCH_SIZE, sampler=data.DistributedSampler(Numbers(), shuffle=shuffle)
    )


if __name__ == "__main__":
    root = Path(sys.argv[1])
    found = {
        f"{framework}, {loader}": record(framework, loader, root / framework / loader)
        for framework in FRAMEWORKS
        for loader in ("DataLoader", "Loader")
    }
    for framework, train in FRAMEWORKS.items():
        found[f"{framework}, own sampler"] = train(shared_out_already, root / framework / "own")[0]
    (root / f"rank {os.environ['RANK']}.json").write_text(json.dumps(found))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
