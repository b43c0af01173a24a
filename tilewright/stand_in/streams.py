"""Streams and events. Work is done when the call that queues it returns, so there is nothing to wait for."""

import itertools
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext
from unittest import mock

import torch
import triton.testing

from tilewright.stand_in.patches import InPlaceOfItsBase, giving, nothing, replace
from tilewright.stand_in.tensors import GPU
from tilewright.triton_backend import device


class Event(device.Event, torch.Event, metaclass=InPlaceOfItsBase):
    def __new__(cls, *arguments: object, **options: object) -> "Event":
        return super().__new__(cls, "cpu")

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__()

    device = GPU
    wait = nothing
    query = giving(True)


class Stream(torch.Stream, metaclass=InPlaceOfItsBase):
    _numbers = itertools.count()

    def __new__(cls, *arguments: object, **options: object) -> "Stream":
        return super().__new__(cls, stream_id=next(cls._numbers), device_index=-1, device_type=0)

    def __init__(self, device: object = None, priority: int = 0) -> None:
        self.priority = priority
        self._outer: list[Stream] = []

    def __enter__(self) -> "Stream":
        self._outer.append(_current.stream)
        _set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _set_stream(self._outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    device = GPU
    device_index = GPU.index
    cuda_stream = 0
    synchronize = wait_event = wait_stream = nothing
    query = giving(True)
    is_capturing = giving(False)


_DEFAULT = Stream()


class _Current(threading.local):
    stream = _DEFAULT


_current = _Current()


def _set_stream(stream: Stream) -> None:
    _current.stream = stream


def _on_stream(stream: Stream | None) -> AbstractContextManager[object]:
    return nullcontext() if stream is None else stream


def _time_without_a_graph(
    fn: object,
    rep: int = 20,
    grad_to_none: object = None,
    quantiles: object = None,
    return_mode: str = "mean",
) -> object:
    return triton.testing.do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)


def install(undo: ExitStack) -> None:
    replace(undo, torch, torch.cuda, torch.cuda.streams, Event=Event, Stream=Stream)
    replace(
        undo,
        torch.cuda,
        torch.accelerator,
        stream=_on_stream,
        set_stream=_set_stream,
        current_stream=lambda device=None: _current.stream,
        default_stream=giving(_DEFAULT),
        is_current_stream_capturing=giving(False),
        synchronize=nothing,
        _sleep=nothing,
    )
    # Libraries take this private function as they are imported. A build of torch for CPUs lacks it.
    undo.enter_context(mock.patch.object(torch._C, "_cuda_getCurrentRawStream", giving(0), create=True))
    replace(undo, torch.cuda.nvtx, range_push=giving(0), range_pop=giving(0), mark=nothing)
    replace(undo, torch.cuda.nvtx, range_start=giving(0), range_end=nothing)
    replace(undo, torch.cuda.profiler, start=nothing, stop=nothing)
    replace(undo, triton.testing, do_bench_cudagraph=_time_without_a_graph)
