import pytest
import torch

from gensweep.trainables.training import allowance
from gensweep.trainables.training.dropout import dropout, relu_dropout
from gensweep.trainables.training.optimizers import Muon
from gensweep.trainables.training.reordering import permuted


@pytest.mark.gpu
def test_a_share_of_a_card_is_enforced():
    total = torch.cuda.get_device_properties(0).total_memory
    allowance.grant(0.25, 0)
    allowance.cap_memory()
    try:
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(total // 3, dtype=torch.uint8, device="cuda")
    finally:
        allowance.lift_limit()


def test_muon_follows_torchs():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((24, 8), (24, 8), (8, 16))]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    optimizers = (
        Muon(ours, 0.01, torch.float32),
        torch.optim.Muon(theirs, 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() < 0.05 * b.norm()  # theirs rounds to bf16


def test_fast_dropout_drops_its_share_and_follows_torchs_seed():
    x = torch.ones(999, 301, requires_grad=True)
    torch.manual_seed(0)
    first, second = dropout(x, 0.1), dropout(x, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert first.mean().item() == pytest.approx(1, abs=0.003)
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.1), first)
    first.sum().backward()
    assert torch.equal(x.grad, first)


def test_relu_dropout_equals_its_two_parts():
    x, results = torch.randn(99, 301, requires_grad=True), []
    for fused in (True, False):
        torch.manual_seed(0)
        out, factor = relu_dropout(x.clone(), 0.3) if fused else (dropout(x.relu(), 0.3), 1)
        results.append([factor * out, *torch.autograd.grad((factor * out).square().sum(), x)])
    torch.testing.assert_close(*results)


def test_permuted_equals_permute():
    x, weights = torch.randn(2, 3, 4, 6, requires_grad=True), torch.randn(4, 2, 3, 6)
    ours, theirs = permuted(x, (2, 0, 1)), x.permute(2, 0, 1, 3)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(y, x, weights)[0] for y in (ours, theirs)))
