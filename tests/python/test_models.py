"""Unmodified language models under `enabled`: small random ones, and with --slow real ones."""

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from tenfold.torch import enabled

SMALL = {
    "gpt2": {"n_embd": 64, "n_head": 4, "n_layer": 2},
    "llama": {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
    },
}
REAL = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    return request.param


@pytest.fixture(
    scope="module", params=[*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)]
)
def model(request, place):
    torch.manual_seed(0)
    kind, settings = transformers.AutoModelForCausalLM, {"attn_implementation": "eager"}
    if request.param in SMALL:
        ids = {"vocab_size": 500, "bos_token_id": 0, "eos_token_id": 0}
        config = transformers.AutoConfig.for_model(request.param, **ids, **SMALL[request.param])
        return kind.from_config(config, **settings).eval().to(place)
    return kind.from_pretrained(request.param, dtype=torch.float32, **settings).eval().to(place)


def tokens(model, *shape):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(1, 500, shape, generator=generator).to(model.device)


class ReducedBytes(TorchDispatchMode):
    """Counts what PyTorch tags as reductions, and all that reduce in spite of having no tag."""

    WORDS = """norm softmax loss cum topk median kth mode embedding_dense index_add scatter_add
        scatter_reduce multinomial""".split()

    def __init__(self, context):
        super().__init__()
        self.context, self.total, self.taken = context, 0, 0

    def calls(self, taken):
        return sum(use.calls for use in self.context.report() if (use.reason is None) == taken)

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name, taken, left = function.name(), self.calls(True), self.calls(False)
        result = function(*arguments, **(keywords or {}))
        if torch.Tag.reduction in function.tags or any(word in name for word in self.WORDS):
            # A loss reads one element for each label.
            first = arguments[1 + ("backward" in name)] if "nll_loss" in name else arguments[0]
            size = sum(x.nbytes for x in (first if isinstance(first, list) else [first]))
            self.total += size
            self.taken += size * (self.calls(True) > taken and self.calls(False) == left)
        return result


def train(model):
    model.zero_grad()
    given = tokens(model, 4, 48)
    loss = model(given, labels=given).loss
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    return loss.detach(), norm, *(each.grad for each in model.parameters())


def sample(model):
    torch.manual_seed(2)
    settings = {"do_sample": True, "top_k": 50, "top_p": 0.9, "pad_token_id": 0}
    return (model.generate(tokens(model, 2, 8), min_new_tokens=8, max_new_tokens=8, **settings),)


@pytest.mark.parametrize("work", [train, sample])
def test_nearly_all_reductions_are_taken_and_agree(model, work):
    want = work(model)
    with enabled() as context, ReducedBytes(context) as count:
        got = work(model)
    for ours, theirs in zip(got, want, strict=True):
        assert (ours - theirs).double().norm() <= 1e-3 * theirs.double().norm() + 1e-7
    print(f"{count.taken / count.total:.1%} of {count.total} bytes")
    assert count.taken >= 0.95 * count.total, context.report()


def test_a_prompts_logits_ignore_its_batch(model):
    batch = tokens(model, 3, 11)
    with torch.no_grad(), enabled(matmul=True):
        assert torch.equal(model(batch[1:2]).logits[0], model(batch).logits[1])
