"""Trains with Accelerate, and resumes from its last checkpoint.

accelerate launch examples/train_accelerate.py PHOTOS CHECKPOINTS
"""

import photo_task
import torch
from accelerate import Accelerator

from headrace.torch import DataLoader

STEPS_BETWEEN_CHECKPOINTS = 100


def main() -> None:
    args = photo_task.arguments()
    torch.manual_seed(1)
    accelerator = Accelerator()
    training, validation = (
        DataLoader(
            photo_task.photos(args.photos, shuffle),
            args.batch_size,
            shuffle,
            num_workers=args.workers,
        )
        for shuffle in (True, False)
    )
    model = photo_task.network(len(training.dataset.classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    model, optimizer, training, validation = accelerator.prepare(
        model, optimizer, training, validation
    )

    first_step = step = max((int(path.name) for path in args.checkpoints.glob("*")), default=0)
    if step:
        accelerator.load_state(args.checkpoints / str(step))
    for _ in range(step // len(training), args.epochs):
        for images, labels in accelerator.skip_first_batches(training, step % len(training)):
            optimizer.zero_grad()
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            step += 1
            if step % STEPS_BETWEEN_CHECKPOINTS == 0 or step % len(training) == 0:
                accelerator.save_state(args.checkpoints / str(step))
        with torch.no_grad():
            right = [
                accelerator.gather_for_metrics(model(images).argmax(1) == labels)
                for images, labels in validation
            ]
        accelerator.print(f"accuracy {torch.cat(right).float().mean():.3f}")
    accelerator.print(f"{step} steps in all, {step - first_step} in this run")


if __name__ == "__main__":
    main()
