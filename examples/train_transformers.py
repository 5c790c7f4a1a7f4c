"""Trains with transformers' Trainer, and resumes from its last checkpoint.

torchrun --nproc_per_node=2 examples/train_transformers.py PHOTOS CHECKPOINTS
"""

import photo_task
import torch
from transformers import Trainer, TrainingArguments

from headrace.torch import DataLoader


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = photo_task.network(classes)
        self.steps_taken = 0

    def forward(self, pixel_values: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        self.steps_taken += self.training
        logits = self.network(pixel_values)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def as_keywords(samples: list[tuple[torch.Tensor, int]]) -> dict[str, torch.Tensor]:
    images, labels = torch.utils.data.default_collate(samples)
    return {"pixel_values": images, "labels": labels}


def main() -> None:
    args = photo_task.arguments()
    training, validation = (
        DataLoader(
            photo_task.photos(args.photos, shuffle),
            args.batch_size,
            shuffle,
            num_workers=args.workers,
            collate_fn=as_keywords,
        )
        for shuffle in (True, False)
    )
    model = Classifier(len(training.dataset.classes))
    settings = TrainingArguments(
        str(args.checkpoints), num_train_epochs=args.epochs, eval_strategy="epoch", report_to=[]
    )
    trainer = Trainer(model, settings, train_dataset=training, eval_dataset=validation)
    trainer.train(resume_from_checkpoint=any(args.checkpoints.glob("checkpoint-*")))
    print(f"{trainer.state.global_step} steps in all, {model.steps_taken} in this run")


if __name__ == "__main__":
    main()
