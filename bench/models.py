"""Times a GPT-2-sized model with random weights, with and without `tenfold.torch.enabled`."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import tenfold.torch


def compare(name: str, work: Callable[[], object], runs: int, **settings: Any) -> None:
    """The two take turns, and each turn is the median of three runs after one to warm up."""

    def seconds() -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def turn(context: Any) -> float:
        with context:
            return statistics.median([seconds() for _ in range(4)][1:])

    contexts = contextlib.nullcontext(), tenfold.torch.enabled(**settings)
    turns = [list(map(turn, contexts)) for _ in range(runs)]
    plain, ours = map(statistics.median, zip(*turns, strict=True))
    print(f"{name:24} {1e3 * plain:8.1f} ms, enabled {1e3 * ours:8.1f} ms: {ours / plain:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    model = model.to(arguments.device, torch.bfloat16 if on_gpu else torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randint(50257, (16, 1024) if on_gpu else (1, 128), device=arguments.device)

    def train() -> None:
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    def decode() -> None:
        settings = {"do_sample": True, "top_k": 50, "top_p": 0.9, "pad_token_id": 0}
        model.generate(batch[:1, :16], min_new_tokens=16, max_new_tokens=16, **settings)

    compare("a training step", train, arguments.runs)
    model.eval()
    compare("decoding 16 tokens", decode, arguments.runs)
    with torch.no_grad():
        compare("32 tokens, with matmul", lambda: model(batch[:1, :32]), 1, matmul=True)


if __name__ == "__main__":
    main()
