"""Compiled code gives what torch does. All cases share one library, since compiling takes time."""

from collections import defaultdict

import pytest
import torch
import torch.nn.functional as F

from repertory.accelerate.compiler.cache import Compiler, Library
from repertory.accelerate.compiler.fusion import fused
from repertory.accelerate.compiler.listing import listed
from repertory.accelerate.compiler.memory import Memory
from repertory.accelerate.compiler.program import Program
from repertory.accelerate.trace import Trace, numbers_in
from tests.programs import program

INF, NAN = float("inf"), float("nan")
SPECIAL = [0, 1, -1, 1e-9, -1e-5, 0.5, 15, -30, 88, -87, 200, -200, 1e30, INF, -INF, NAN]


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def slopes(function, *tensors):
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    output = function(*tensors)
    return [output.detach(), *torch.autograd.grad(output, tensors, output.detach().square() + 1)]


LINE = torch.cat([torch.tensor(SPECIAL), torch.linspace(-25, 25, 9001)])
BLOCK, WIDE = random(3, 70, 51), random(2, 67, 300)
WEIGHTS, BIAS, SQUARE = random(2, 300, 83), random(2, 1, 83), random(83, 83)
INDEX = random(70, 4).abs().mul(12).long().clamp(max=50)
IMAGES, FILTERS = random(6, 4, 23, 29), (random(48, 4, 6, 4), random(9, 48, 3, 3))
STATE, FLAT = torch.zeros(3), torch.zeros(2 * 300**2 + 3 + WIDE.numel())


def functions():
    names = ("exp", "log", "log1p", "tanh", "sigmoid", "sqrt", "relu", "sign", "abs", "reciprocal")
    found = [getattr(LINE, name)() for name in names]
    return [*found, F.softplus(LINE), F.elu(LINE), LINE.clamp(-2, 3), LINE.minimum(-LINE)]


def activations():
    kinds = (torch.tanh, torch.sigmoid, F.silu, F.softplus, F.elu, lambda x: F.elu_(x.clone()))
    return [each for kind in kinds for each in slopes(kind, BLOCK[0])]


def types():
    is_high = (INDEX > 4.5) & ~(INDEX == 7)
    rounded = LINE.bfloat16()
    small = INDEX.byte()
    return [is_high.sum(0), small + 250, small / 255, BLOCK.mul(9).long(), rounded * 3, LINE.bool()]


def layouts():
    turned = BLOCK.permute(2, 0, 1)[::2, :, 1:]
    joined = torch.stack([turned, turned[:1].expand_as(turned)], 2)
    return [turned - BLOCK[:, :1, 0], torch.cat([joined, joined], -1), F.pad(turned, (1, 2, 0, 1))]


def reductions():
    holed = torch.where(BLOCK > 3, NAN, BLOCK.round())
    sums = [BLOCK.sum(1), BLOCK.mean((0, 2), keepdim=True), WIDE.sum(), WIDE.norm()]
    extremes = [holed.amax(2), holed.amin((0, 1)), holed.argmax(1), holed.argmin(2), BLOCK.amax()]
    return [*sums, *extremes, *BLOCK.topk(3, dim=1)]


def rows():
    masked = BLOCK.masked_fill(BLOCK < -1.5, -INF)
    return [
        masked.log_softmax(2),
        *slopes(lambda x: x.softmax(1), masked),
        *slopes(lambda x: x.log_softmax(-1), BLOCK),
        *slopes(lambda x: F.layer_norm(x, [300]), WIDE),
    ]


def indices():
    table = BLOCK[1]
    picked = [BLOCK[INDEX % 3, -INDEX], table.index_select(1, INDEX[0]), table[INDEX[:, 0]]]
    return [*picked, *slopes(lambda x: x.gather(1, INDEX), table), torch.arange(3, 40, 2)]


def products():
    def layers(x, weights, bias, square):
        hidden = torch.baddbmm(bias, x, weights / 17).relu_()
        return (hidden @ (square.T / 9)).relu_()[-1, -60:] @ square[:1].T

    tall = WIDE.view(-1, 20)
    others = [tall @ tall[:9].T, SQUARE[:1] @ SQUARE, SQUARE.T.addmm(SQUARE, SQUARE).relu_()]
    return [*slopes(layers, WIDE, WEIGHTS, BIAS, SQUARE), *others]


def convolutions():
    def layers(x, first, second, bias):
        x = x.contiguous(memory_format=torch.channels_last)
        return F.conv2d(F.conv2d(x, first / 8, stride=(2, 3)).relu_(), second / 20, bias)

    return slopes(layers, IMAGES, *FILTERS, BIAS[0, 0, :9])


def chains():
    pixels = IMAGES.mul(40).abs_().byte()[1:].float().mul_(0.5).permute(0, 2, 3, 1).contiguous()
    kept = WIDE + 1
    twice_turned = (WIDE[:, :, :67].clone() * 2).mT.contiguous().abs()
    return [
        pixels,
        twice_turned,
        kept,
        kept.exp()[1:, 1:].neg(),
        (WIDE.abs().byte().float() * 0.5).long(),
        WIDE.abs()[1].sqrt_(),
    ]


def gathered_gradients():
    early = WIDE[0].T @ WIDE[1]
    before = FLAT + 1
    late, shown = WIDE[1].T @ WIDE[0], WIDE.exp()
    torch.cat([part.view(-1) for part in (early, STATE, late, shown)], out=FLAT)
    after = FLAT * 2
    FLAT.zero_()
    return [before, after, shown]


def relu_whose_input_is_also_used():
    product = SQUARE @ SQUARE
    before = product + 1
    return [before, product.relu_()]


def writes_through_views():
    whole = STATE.add_(1) * torch.tensor(2.0).add_(1)
    whole[:2].zero_()
    return [whole, STATE[1:].mul_(whole[2])]


def draws_and_other_operations_of_torch():
    noise = torch.randn_like(BLOCK[0]).cumsum(1)
    picks = torch.bernoulli(noise.sigmoid())
    floored, added = noise.div(2, rounding_mode="floor"), SQUARE.clone().addmm_(SQUARE, SQUARE)
    return [noise.double().sin(), picks + torch.rand(51), floored, added]


CASES = [
    functions,
    activations,
    types,
    layouts,
    reductions,
    rows,
    indices,
    products,
    convolutions,
    chains,
    gathered_gradients,
    relu_whose_input_is_also_used,
    writes_through_views,
    draws_and_other_operations_of_torch,
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Each case's program, and the names of the operations that it leaves to torch."""
    program("g++")
    listings = {}
    for case in CASES:
        with Trace() as trace:
            tensors = case()
        results = [*numbers_in(trace.refs(tensors))]
        listings[case] = trace, fused(listed(trace, results), trace, results), results
    calls = [call for _, steps, _ in listings.values() for step in steps for call in step.calls]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPERTORY_CACHE", str(tmp_path_factory.mktemp("cache")))
        library = Library({call.source for call in calls if call.source})
    assert Compiler().load(library, waits=True)
    pool = defaultdict(list)
    return {
        case: (
            Program(steps, results, library, Memory(trace, steps, results, pool)),
            {step.operation.function.__name__ for step in steps if not step.calls},
        )
        for case, (trace, steps, results) in listings.items()
    }


def outcome(work, threads=1):
    torch.manual_seed(0)
    STATE.fill_(2)
    torch.set_num_threads(threads)
    try:
        return [tensor.clone() for tensor in (*work(), STATE)]
    finally:
        torch.set_num_threads(1)


@pytest.mark.slow
def test_kernels_agree_with_torch_on_any_number_of_threads(compiled):
    for case, (built, left_to_torch) in compiled.items():
        if case is not draws_and_other_operations_of_torch:
            assert left_to_torch <= {"round.default", "remainder.Scalar"}, case
        for threads in (1, 2, 5):
            pairs = zip(outcome(built.run, threads), outcome(case), strict=True)
            for number, (found, wanted) in enumerate(pairs):
                # Single elements are right to a few bits. Sums depend on their order.
                scale = 0 if case is functions else float(wanted.float().nan_to_num(0, 0, 0).max())
                margin = 2e-6 * scale if wanted.dtype == torch.float32 else 0
                torch.testing.assert_close(
                    found,
                    wanted,
                    rtol=1e-6,
                    atol=abs(margin) + 1e-37,
                    equal_nan=True,
                    msg=lambda text, at=(case.__name__, number, threads): f"{at}: {text}",
                )

    INDEX[3, 1], kept = 51, int(INDEX[3, 1])
    with pytest.raises(IndexError, match="out of range"):
        compiled[indices][0].run()
    INDEX[3, 1] = kept


@pytest.mark.parametrize(
    "work", [lambda x: torch.fft.rfft(x).conj().imag * 2, torch.Tensor.to_sparse]
)
def test_tensors_that_are_not_plain_memory_are_not_replayed(work):
    with Trace() as trace:
        work(torch.ones(2))
    assert "not simply those in its memory" in trace.obstacle


@pytest.mark.parametrize("work", [lambda x: x.sum().item(), lambda x: x[x > 0], torch.nonzero])
def test_code_that_reads_values_is_not_replayed(work):
    with Trace() as trace:
        work(torch.ones(2))
    assert "reads a tensor's values" in trace.obstacle
