"""A stand-in for a GPU, so that the device path is tested on a CPU.

Its tensors hold real numbers in host memory, claim to be on the device, and refuse what
a device would. A recorded step is replayed from a tape, without the Python around it,
as a CUDA graph is. Backward passes, kernels, rounding and the order of streams are the
CPU's, so `make test-gpu` is still needed for those.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from skmc.neural_network import _devices

# These hand a value to the host, or need one to know the shape of their result.
WAITS = {
    *("item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal"),
    *("allclose", "nonzero", "argwhere", "unique", "masked_select", "bincount"),
}
FROM_HOST = {"tensor", "as_tensor", "asarray"}
INDEXING = {"__getitem__", "__setitem__"}


class DeviceFault(Exception):
    """What would fail on a real device."""


class OnDevice(torch.Tensor):
    """A tensor that claims to be on the device of the active ``StandIn``."""

    stand_in = None
    device = property(lambda self: self.stand_in.device)
    is_cpu = False
    is_cuda = property(lambda self: self.device.type == "cuda")
    is_mps = property(lambda self: self.device.type == "mps")

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if cls.stand_in is None:
            raise DeviceFault("A tensor was left on the device.")
        return cls.stand_in.__torch_function__(func, types, args, kwargs)

    def __deepcopy__(self, memo):
        return self.detach().clone()


class ParameterOnDevice(OnDevice, torch.nn.Parameter):
    pass


def leaves(value):
    """Return the items of nested lists, tuples and dicts."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def tensors(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def swapped(value, swap):
    """Return nested lists, tuples and dicts with ``swap`` applied to each item."""
    if type(value) is dict:
        return {key: swapped(item, swap) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(swapped(item, swap) for item in value)
    return swap(value)


def really(func, *args, **kwargs):
    """Call a torch function as if all tensors were ordinary ones."""
    return torch.Tensor.__torch_function__(func, (torch.Tensor,), args, kwargs)


def place(tensor, on_device):
    """Make a tensor claim the device, or the CPU."""
    if isinstance(tensor, torch.nn.Parameter):
        tensor.__class__ = ParameterOnDevice if on_device else torch.nn.Parameter
    else:
        tensor.__class__ = OnDevice if on_device else torch.Tensor


def is_device(value):
    is_name = isinstance(value, str) and value.startswith(("cpu", "cuda", "mps"))
    return is_name or isinstance(value, torch.device)


def destination(name, args, kwargs):
    """Return the type of device that a call asks for, or None."""
    if name in ("cpu", "cuda"):
        return name
    asked = [kwargs.get("device"), *(args[1:] if name == "to" else ())]
    for each in asked:
        if isinstance(each, torch.Tensor):
            return "device" if isinstance(each, OnDevice) else "cpu"
        if is_device(each):
            return torch.device(each).type
    return None


class Tape:
    """Stands in for a CUDA graph: the calls of one step, with their arguments fixed."""

    def __init__(self):
        self.calls, self.n_replays = [], 0

    def replay(self):
        self.n_replays += 1
        OnDevice.stand_in.n_replays += 1
        if self.n_replays == 1:
            return  # unlike CUDA, the recording has already taken this step
        fresh, outputs = {}, {}
        for func, arguments, result, has_grad in self.calls:
            args, kwargs = swapped(arguments, lambda each: fresh.get(id(each), each))
            with torch.set_grad_enabled(has_grad):
                again = func(*args, **kwargs)
            for old, new in zip(tensors(result), tensors(again), strict=True):
                fresh[id(old)], outputs[id(old)] = new, old
        # A graph writes its results into the tensors of the recording.
        for key, old in outputs.items():
            if old is not fresh[key]:
                old.data = fresh[key].data


class StandIn(TorchFunctionMode):
    """Sees every call to torch, and keeps track of which tensors are on the device."""

    def __init__(self, name):
        super().__init__()
        self.device = torch.device(name, 0)
        self.tape = None
        self.n_calls = self.n_waits = self.n_replays = self.n_streams = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func == torch.Tensor.data.__set__:  # how a module moves its parameters
            place(args[0], isinstance(args[1], OnDevice))
            return really(func, *args)
        given = tensors((args, kwargs))
        is_there = any(isinstance(each, OnDevice) for each in given)
        target = destination(name, args, kwargs)
        if not is_there and target in (None, "cpu"):
            return func(*args, **kwargs)
        self.n_calls += 1
        ends_there = target != "cpu"
        if target is None:
            result = really(func, *args, **kwargs)
        else:
            result = self.call_for_device(func, name, args, kwargs, ends_there)
        if name in WAITS or name == "numpy" or name == "__array__":
            self.wait(name)
        # Other calls only ask for a shape or a type.
        if result is None or tensors(result):
            if target is None:
                self.check_operands(name, args, kwargs)
            self.check_kernel(name, tensors(result) if ends_there else [])
            for tensor in tensors(result):
                if not any(tensor is each for each in given):
                    place(tensor, ends_there)
            if self.tape is not None:
                call = func, swapped((args, kwargs), lambda each: each), result
                self.tape.calls.append((*call, torch.is_grad_enabled()))
        return result

    def call_for_device(self, func, name, args, kwargs, ends_there):
        """Make or move a tensor, for a call that names a device."""
        first = args[0] if args else None
        func = torch.Tensor.cpu if name == "cuda" else func
        args, kwargs = swapped((args, kwargs), lambda v: "cpu" if is_device(v) else v)
        result = really(func, *args, **kwargs)
        is_move = name in ("to", "cpu", "cuda") or name in FROM_HOST
        if is_move and isinstance(first, OnDevice) != ends_there:
            self.wait(f"a copy by {name}")
            return really(torch.clone, result)
        return result

    def wait(self, what):
        """Count a wait for the device, or a copy to or from it."""
        if what in ("numpy", "__array__"):
            raise DeviceFault("numpy cannot read a tensor on the device.")
        if self.tape is not None:
            raise DeviceFault(f"A recorded step cannot wait for the host: {what}.")
        self.n_waits += 1

    def check_operands(self, name, args, kwargs):
        """Refuse operands on the host, other than scalars, indices and copies."""
        operands = leaves((args, kwargs))
        has_host = any(
            isinstance(each, torch.Tensor | np.ndarray)
            and not isinstance(each, OnDevice)
            and each.ndim
            for each in operands
        )
        if name in INDEXING and isinstance(args[0], OnDevice):
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            has_mask = any(each.dtype == torch.bool for each in tensors(index))
            if has_host or has_mask or any(isinstance(each, list) for each in index):
                self.wait("indexing")
        elif has_host and name == "copy_":
            self.wait("a copy by copy_")
        elif has_host:
            raise DeviceFault(f"{name} got tensors on two devices.")

    def check_kernel(self, name, results):
        """Refuse what mps lacks in the oldest torch that skmc allows."""
        if self.device.type != "mps":
            return
        if any(really(torch.Tensor.dtype.__get__, t) == torch.float64 for t in results):
            raise DeviceFault("mps has no float64.")
        if name.startswith("index_copy"):
            raise DeviceFault(f"mps has no {name}.")

    @contextmanager
    def record(self, tape, **options):
        self.tape = tape
        try:
            yield
        finally:
            self.tape = None

    def new_stream(self, device):
        self.n_streams += 1
        return SimpleNamespace(wait_stream=lambda other: None)

    def free_memory(self, device):
        if device.index is None:
            raise DeviceFault("mem_get_info needs the device's number in older torch.")
        return 2**30, 2**30


@contextmanager
def stand_in(name="cuda"):
    """Pretend that this machine has one "cuda" or "mps" device; yield its counters."""
    # The first optimiser imports more of torch, which must not see the stand-in.
    torch.optim.SGD([torch.zeros(1)]).zero_grad()
    mode = StandIn(name)
    cuda = {
        "current_device": lambda: 0,
        "mem_get_info": mode.free_memory,
        "Stream": mode.new_stream,
        "current_stream": lambda: SimpleNamespace(wait_stream=lambda other: None),
        "stream": nullcontext,
        "device": nullcontext,
        "synchronize": lambda device=None: mode.wait("synchronize"),
        "CUDAGraph": Tape,
        "graph": mode.record,
    }
    present = "cpu", name, f"{name}:0"
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(_devices, "_is_present", present.__contains__))
        stack.enter_context(patch.object(OnDevice, "stand_in", mode))
        _devices.recording_stream.cache_clear()
        stack.callback(_devices.recording_stream.cache_clear)
        yield stack.enter_context(mode)
