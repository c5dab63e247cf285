"""How bytes pass between the ranks of MPI or of torch.distributed."""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import _core
from tenfold._fields import FieldArray, degree, word_bits
from tenfold._names import FIRST_FIELD


class Wire(ABC):
    """A buffer is a flat, contiguous array of uint8: NumPy's, unless the wire is on a GPU."""

    rank: int
    size: int
    on_gpu = False
    #: The buffers' library.
    xp: Any = np

    @abstractmethod
    def gather_objects(self, own: Any) -> list[Any]: ...

    @abstractmethod
    def all_to_all(
        self, sent: Any, sent_sizes: Sequence[int], received: Any, received_sizes: Sequence[int]
    ) -> None:
        """Each buffer holds a message for each rank, one after another."""

    @abstractmethod
    def all_gather(self, own: Any, everyone: Any) -> None:
        """`own` is this rank's part of `everyone`, whose parts are equally long."""

    def empty(self, size: int) -> Any:
        return np.empty(size, np.uint8)

    def bytes_of(self, array: Any) -> Any:
        """The elements of a NumPy array or a tensor in row-major order; a copy only if need be."""
        if isinstance(array, np.ndarray):
            return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return _tensor_bytes(array).cpu().numpy()

    def can_write(self, array: Any) -> bool:
        """Whether `bytes_of` gives a contiguous array's own memory."""
        return isinstance(array, np.ndarray) or getattr(array, "is_cpu", False)

    def typed(self, buffer: Any, code: int) -> Any:
        if code >= FIRST_FIELD:
            words = buffer.view(self._dtype(f"int{word_bits(code)}"))
            shape = (len(words) // degree(code), degree(code))[: 1 + (degree(code) > 1)]
            return FieldArray(words.reshape(shape), _core.DTYPES[code])
        return buffer.view(self._dtype(_core.DTYPES[code]))

    def _dtype(self, name: str) -> Any:
        return np.dtype(name)


def _tensor_bytes(tensor: Any) -> Any:
    flat = tensor.detach().contiguous().view(-1)
    # A tensor with at most one element counts as contiguous whatever its stride.
    return flat.as_strided(flat.shape, (1,)).view(sys.modules["torch"].uint8)


class Mpi(Wire):
    def __init__(self, communicator: Any) -> None:
        if communicator.Is_inter():
            raise ValueError("group is an intercommunicator; expected an intracommunicator")
        self._communicator = communicator
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()

    def gather_objects(self, own: Any) -> list[Any]:
        return list(self._communicator.allgather(own))

    def all_to_all(
        self, sent: Any, sent_sizes: Sequence[int], received: Any, received_sizes: Sequence[int]
    ) -> None:
        def described(buffer: Any, sizes: Sequence[int]) -> list[Any]:
            return [buffer, (sizes, [0, *itertools.accumulate(sizes[:-1])])]

        self._communicator.Alltoallv(
            described(sent, sent_sizes), described(received, received_sizes)
        )

    def all_gather(self, own: Any, everyone: Any) -> None:
        self._communicator.Allgather(sys.modules["mpi4py.MPI"].IN_PLACE, everyone)


class TorchOnHost(Wire):
    def __init__(self, group: Any) -> None:
        self._torch = sys.modules["torch"]
        self._distributed, self._group = self._torch.distributed, group
        self.rank = self._distributed.get_rank(group)
        self.size = self._distributed.get_world_size(group)
        #: Where the back end needs its messages.
        self._device: Any = "cuda" if self._distributed.get_backend(group) == "nccl" else "cpu"

    def gather_objects(self, own: Any) -> list[Any]:
        objects: list[Any] = [None] * self.size
        self._distributed.all_gather_object(objects, own, group=self._group)
        return objects

    def all_to_all(
        self, sent: Any, sent_sizes: Sequence[int], received: Any, received_sizes: Sequence[int]
    ) -> None:
        into = self._tensor(received).to(self._device)
        self._distributed.all_to_all_single(
            into, self._tensor(sent).to(self._device), received_sizes, sent_sizes, self._group
        )
        self._tensor(received).copy_(into)  # Nothing is copied where they are one.

    def all_gather(self, own: Any, everyone: Any) -> None:
        into = self._tensor(everyone).to(self._device)
        parts = list(into.view(self.size, len(own)))
        self._distributed.all_gather(parts, self._tensor(own).to(self._device), self._group)
        self._tensor(everyone).copy_(into)

    def _tensor(self, buffer: Any) -> Any:
        return self._torch.from_numpy(buffer if buffer.flags.writeable else buffer.copy())


class TorchOnGpu(TorchOnHost):
    on_gpu = True

    def __init__(self, group: Any, device: Any) -> None:
        super().__init__(group)
        self.xp, self._device = self._torch, device

    def empty(self, size: int) -> Any:
        return self._torch.empty(size, dtype=self._torch.uint8, device=self._device)

    def bytes_of(self, array: Any) -> Any:
        return _tensor_bytes(array)

    def can_write(self, array: Any) -> bool:
        return True

    def _dtype(self, name: str) -> Any:
        return getattr(self._torch, name)

    def _tensor(self, buffer: Any) -> Any:
        return buffer


def wire_of(group: Any, array: Any) -> Wire:
    """For data like `array`. NCCL keeps a CUDA tensor's bytes on its device."""
    if hasattr(group, "allgather") and hasattr(group, "Get_rank"):
        return Mpi(group)
    torch = sys.modules.get("torch")
    if torch is None or not torch.distributed.is_initialized():
        raise ValueError(
            f"group is {group!r}; expected an mpi4py communicator or a torch.distributed group"
        )
    array = getattr(array, "words", array)
    if getattr(array, "is_cuda", False) and "nccl" in torch.distributed.get_backend(group):
        return TorchOnGpu(group, array.device)
    return TorchOnHost(group)
