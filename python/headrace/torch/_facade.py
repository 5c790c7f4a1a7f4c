"""What trainers look for on a DataLoader, for a Loader that has no dataset or sampler."""

from headrace._cursor import Cursor


class EpochListener:
    """Stands in for a sampler, which is all that Lightning and Accelerate tell the epoch to."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    def set_epoch(self, epoch: int) -> None:
        self._cursor.hear_epoch(epoch)


class Samples(EpochListener):
    """Stands in for the dataset. Accelerate cuts the padding off by its length."""

    def __len__(self) -> int:
        size = self._cursor.started().core.dataset_size
        if size is None:
            raise TypeError("the pipeline has no length, since it has no reader of known size")
        return size


class Steps(EpochListener):
    """Stands in for the batch sampler. Accelerate wraps it to say how to share it out."""

    def __init__(self, cursor: Cursor, batch_size: int, drop_last: bool) -> None:
        super().__init__(cursor)
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler = EpochListener(cursor)

    def __len__(self) -> int:
        return self._cursor.steps_per_epoch(None)
