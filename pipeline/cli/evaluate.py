"""`shiftlab evaluate`."""

import argparse

from shiftlab.pipeline.cli.arguments import Command
from shiftlab.pipeline.cli.logs import FORMATS, add_reading, reading, show


def add(command: Command) -> None:
    parser = command("evaluate", "estimate your own policies' values from your own logs")
    add = parser.add_argument
    add(
        "--policy",
        action="append",
        required=True,
        metavar="FILE",
        help="an SB3 zip, an ONNX file or FILE.py:FUNCTION; repeat to rank several",
    )
    add("--data", action="append", required=True, metavar="LOG", help=f"{FORMATS}; repeatable")
    add("--gamma", type=float, default=0.99, help="the discount (default: 0.99)")
    add(
        "--features",
        metavar="MAP",
        help="last_layer (the default, given a Q-network), fourier, or a learned map: "
        "inverse_dynamics, backward_prediction, contrastive, low_rank, bellman_complete",
    )
    add("--env", metavar="ID", help="a Gymnasium id: adds the true value and the error")
    add("--out", metavar="DIR", help="write a page with the λ sweep and the FQI curves")
    add("--json", action="store_true", help="print JSON")
    add_reading(parser)
    add(
        "--normalization",
        action="append",
        metavar="FILE",
        help="VecNormalize statistics, or none; once a policy",
    )
    add("--stochastic", action="store_true", help="evaluate what a PPO, A2C or SAC policy samples")
    parser.set_defaults(handler=_evaluate)


def _evaluate(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.evaluate import evaluate

    same = ("gamma", "features", "env", "out", "stochastic", "normalization")
    evaluation = evaluate(
        options.policy, options.data, **reading(options), **{name: getattr(options, name) for name in same}
    )
    show(evaluation, options)
