"""What the readers of shards give to Python, also from a server and in debug mode."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stores
from handmade import tar_of

import headrace as hr
from headrace import fn


@pytest.mark.parametrize("debug", [False, True])
def test_keys_and_captions_are_strings(debug, tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of({"k.txt": "café", "k.json": "{}", "k.bin": "b"}))
    (tmp_path / "a.csv").write_text("caption\ncafé\n")
    pq.write_table(pa.table({"caption": ["café"], "tags": [["a"]]}), tmp_path / "a.parquet")

    def define(root):
        return (
            *fn.readers.webdataset(paths=f"{root}/a.tar", ext=["__key__", "txt", "json"]),
            fn.readers.manifest(paths=f"{root}/a.csv", columns="caption", types="text"),
            *fn.readers.parquet(paths=f"{root}/a.parquet", columns=["caption", "tags"]),
        )

    with stores.serving() as server:
        server.upload(tmp_path, "")
        with hr.pipeline(define, batch_size=1, debug=debug)(server.url) as pipeline:
            (step,) = pipeline
    assert [batch.numpy()[0] for batch in step] == ["k", "café", "{}", "café", "café", '["a"]']
    assert step[0].names == [f"{server.url}/a.tar:k"]
