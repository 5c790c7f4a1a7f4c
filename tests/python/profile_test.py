import json
import time

import pytest
from conftest import PLUGIN
from support import pipeline_of, run_script

import headrace as hr
from headrace import fn


def test_a_slow_consumer_is_blamed():
    with pipeline_of(lambda numbers: numbers + 1, count=40) as pipeline:
        with pytest.raises(hr.Error, match="not running"):
            pipeline.profile()
        for _ in pipeline:
            time.sleep(0.2)
        profile = pipeline.profile()
    assert profile["verdict"]["limit"] == "consumer"
    assert "limited by the consumer" in str(profile)
    assert profile["operators"][0]["samples"] >= 40


def test_a_slow_function_is_named_in_profile_and_trace(tmp_path):
    def slow(value):
        time.sleep(0.05)
        return value

    def define(numbers):
        return fn.python_function(numbers, function=slow, name='a "slow" one')

    with pipeline_of(define, count=16, trace=True) as pipeline:
        list(pipeline)
        assert pipeline.profile()["verdict"]["name"] == 'a "slow" one'
    pipeline.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["dur"] for event in events if event["name"] == 'a "slow" one') >= 16 * 5e4


def test_a_plugin_joins_fn_and_ops():
    printed = run_script(f"""
        hr.load_plugin({str(PLUGIN)!r})
        @hr.pipeline(batch_size=3)
        def define():
            numbers = fn.cast(fn.readers.range(count=3), dtype="uint8")
            return fn.my.threshold(numbers, level=1), hr.ops.my.Threshold(level=2)(numbers)
        print([batch.numpy().ravel().tolist() for batch in next(iter(define()))])
    """)
    assert printed == "[[0, 255, 255], [0, 0, 255]]"
