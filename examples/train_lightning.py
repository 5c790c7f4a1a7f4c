"""Trains with Lightning, and resumes from its last checkpoint.

python examples/train_lightning.py PHOTOS CHECKPOINTS
"""

import lightning
import photo_task
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from headrace.torch import DataLoader


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = photo_task.network(classes)
        self.steps_taken = 0

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        self.steps_taken += 1
        return torch.nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        images, labels = batch
        right = self.network(images).argmax(1) == labels
        self.log("right", right.sum().float(), reduce_fx="sum", sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


def main() -> None:
    args = photo_task.arguments()
    lightning.seed_everything(1)
    training, validation = (
        DataLoader(
            photo_task.photos(args.photos, shuffle),
            args.batch_size,
            shuffle,
            num_workers=args.workers,
        )
        for shuffle in (True, False)
    )
    model = Classifier(len(training.dataset.classes))
    saver = ModelCheckpoint(args.checkpoints, save_last=True)
    trainer = lightning.Trainer(max_epochs=args.epochs, callbacks=saver, logger=False)
    trainer.fit(model, training, validation, ckpt_path="last")
    trainer.print(f"{trainer.global_step} steps in all, {model.steps_taken} in this run")


if __name__ == "__main__":
    main()
