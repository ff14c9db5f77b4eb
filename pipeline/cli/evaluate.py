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
    add("--horizon", type=int, metavar="STEPS", help="count only so many steps; allows --gamma 1")
    add(
        "--estimator",
        action="append",
        default=[],
        metavar="NAME",
        help="show another beside the default: fqe, importance, doubly_robust, dice, reweighted, fqi, lstd "
        "or a plug-in; repeatable",
    )
    add(
        "--features",
        metavar="MAP",
        help="use the linear estimator, on last_layer, fourier, inverse_dynamics, backward_prediction, "
        "contrastive, low_rank, bellman_complete or a plug-in",
    )
    add("--config-dir", metavar="DIR", help="a folder with your own estimators/ and features/ YAML files")
    add("--seed", type=int, default=0, help="the same seed gives the same answer (default: 0)")
    add("--env", metavar="ID", help="a Gymnasium id: adds the true value and the error")
    add("--out", metavar="DIR", help="write a page with the ranking, the rollouts and coverage")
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

    same = ("gamma", "horizon", "estimator", "features", "config_dir", "seed", "env", "out", "stochastic")
    given = {name: getattr(options, name) for name in (*same, "normalization")}
    evaluation = evaluate(options.policy, options.data, **reading(options), **given)
    show(evaluation, options)
