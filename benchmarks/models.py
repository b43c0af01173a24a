"""Time whole models under torch.compile with Triton on the CPU, beside eager and Inductor's C++ back end.

A training step is the forward pass, the loss and the backward pass. Matrix products and convolutions go to
torch's own libraries on every side. Needs torch, Triton and a C++ compiler. Exits with an error if any value
or gradient is wrong.
"""

import argparse
import copy
from collections.abc import Callable

import timing
import torch
import torch.nn.functional as F
from networks import NETWORKS, Network
from timing import Row

Step = Callable[[], dict[str, torch.Tensor]]
CASES = {
    f"{name}_{mode}": (network, mode) for name, network in NETWORKS.items() for mode in ("infer", "train")
}
COMPILERS = {
    "ours": lambda function: torch.compile(function, fullgraph=True, options={"cpu_backend": "triton"}),
    "eager": lambda function: function,
    "Inductor": lambda function: torch.compile(function, fullgraph=True),
}
TOLERANCE = 1e-4
"""The length of a tensor's error, as a share of its own."""
PROFILED_STEPS, PROFILED_LINES = 5, 25


def inference(model: torch.nn.Module, compiler: Callable, inputs: torch.Tensor, _: torch.Tensor) -> Step:
    forward = compiler(model.eval())
    return torch.no_grad()(lambda: {"logits": forward(inputs)})


def training(model: torch.nn.Module, compiler: Callable, inputs: torch.Tensor, labels: torch.Tensor) -> Step:
    @compiler
    def loss_of(inputs, labels):
        return F.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

    def step():
        model.zero_grad()
        loss = loss_of(inputs, labels)
        loss.backward()
        gradients = {f"the gradient of {name}": each.grad for name, each in model.named_parameters()}
        return {"the loss": loss.detach(), **gradients, **dict(model.named_buffers())}

    return step


def checked_steps(network: Network, mode: str, sides: list[str]) -> dict[str, Step]:
    torch.compiler.reset()
    torch.manual_seed(0)
    model = network.build()
    batch = network.batch()
    with torch.no_grad():
        # Norms start at 1 and 0, which would hide a wrong index into them.
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        model(batch[0])  # The same goes for running statistics.
    make = inference if mode == "infer" else training
    steps = {side: make(copy.deepcopy(model), COMPILERS[side], *batch) for side in sides}
    if mode == "train" and network.has_kinks:
        # In `f32`, some ReLU's input is within rounding of zero, and one such moves a whole gradient by 0.5%.
        inputs, labels = batch
        copies = {side: copy.deepcopy(model).double() for side in sides}
        check({side: make(copies[side], COMPILERS[side], inputs.double(), labels) for side in sides})
        check(steps, only="the loss")
    else:
        check(steps)
    return steps


def check(steps: dict[str, Step], only: str = "") -> None:
    results = {side: step() for side, step in steps.items()}
    for side, found in results.items():
        for name, expected in results["eager"].items():
            error = (found[name] - expected).double().norm() / expected.double().norm()
            if name.startswith(only) and not error <= TOLERANCE:
                raise SystemExit(f"{side}: {name} is off by {error:.1e} of its length")


def print_profile(title: str, step: Step) -> None:
    """Inductor's C++ kernels have no events of their own, and count under the graph that calls them."""
    with torch.profiler.profile() as profile:
        for _ in range(PROFILED_STEPS):
            step()
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    milliseconds = [event.self_cpu_time_total / PROFILED_STEPS / 1000 for event in events]
    in_triton = sum(time for time, event in zip(milliseconds, events) if event.key.startswith("triton_"))
    print(f"\n{title}: {sum(milliseconds):.2f} ms in a step, of which {in_triton:.2f} in Triton kernels")
    for time, event in zip(milliseconds[:PROFILED_LINES], events):
        print(f"{time:8.2f} ms {event.count // PROFILED_STEPS:4} calls  {event.key}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"names or shell patterns, among {', '.join(CASES)}")
    timing.add_conditions(parser, rounds=9)
    parser.add_argument("--quick", action="store_true", help="skip Inductor's C++")
    parser.add_argument("--profile", action="store_true", help="list each side's time by kernel instead")
    options = parser.parse_args()
    names = timing.matching(CASES, options.cases)
    if not names:
        parser.error(f"no case matches {' '.join(options.cases)}")

    timing.set_conditions(options)
    sides = ["ours", "eager"] if options.quick else list(COMPILERS)
    if options.profile:
        for name in names:
            for side, step in checked_steps(*CASES[name], sides).items():
                print_profile(f"{name}, {side}", step)
        return
    timing.print_headings(["model", "size"], timing.ROW_HEADINGS)
    rows = {}
    for name in names:
        network, mode = CASES[name]
        steps = checked_steps(network, mode, sides)
        rows[name] = Row(*timing.interleaved(list(steps.values()), options.rounds))
        timing.print_cells([name, network.size, *rows[name].cells()])
    print(f"\n{timing.summary(rows)}")


if __name__ == "__main__":
    main()
