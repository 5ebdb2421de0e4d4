"""This module lists the suite's checks, and groups them into parts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.verdicts import COULD_BE_FASTER
from gpumon.suite.cost import check_cost
from gpumon.suite.driver import check_nvml, check_self_test
from gpumon.suite.faults import check_fault
from gpumon.suite.harness import Plan
from gpumon.suite.jobs import Workspace
from gpumon.suite.results import Row
from gpumon.suite.verdicts import check_alert, check_healthy

FAULTS = {
    "pytorch-data": (
        "python-input__torch_dataset",
        "python-input__torchvision",
        "input-wait__torch_dataset",
        "column-major__torch",
        "worker-startup__torch",
        "host-to-device-copy__torch",
        "checkpointing__torch",
    ),
    "pytorch-loop": (
        "cache-clearing__torch",
        "work-between-steps__torch_metrics",
        "work-between-steps__torch_plots",
        "debug-mode__torch_anomaly",
        "debug-mode__torch_blocking",
        "model-on-cpu__torch",
        "small-workload__torch",
        "host-sync__torch",
    ),
    "pytorch-queue": (
        "input-wait__torch_item",
        "input-wait__torch_empty_cache",
        "input-wait__torch_tensorboard",
        "input-wait__torch_condition",
        "python-input__torch_then_item",
        "python-input__torch_overlapping",
        "python-input__torch_checkpointed",
        "python-input__torch_compiled",
        "python-input__torch_random_matrices",
        "host-to-device-copy__torch_pinned",
        "small-workload__torch_rnn_cell",
        "small-workload__torch_generation",
    ),
    "trainers": (
        "work-between-steps__lightning",
        "python-input__lightning",
        "work-between-steps__transformers_evaluation",
        "work-between-steps__transformers_logging",
        "python-input__transformers",
        "checkpointing__transformers",
    ),
    "keras": (
        "python-input__keras",
        "slow-callback__keras",
        "small-workload__keras",
        "python-input__tensorflow_py_function",
        "native-input__tensorflow",
    ),
    "tensorflow": (
        "python-input__tensorflow_loop",
        "python-input__tensorflow_random_matrices",
        "python-input__keras_generator",
        "column-major__keras",
        "input-wait__keras",
        "host-to-device-copy__keras",
        "predict-in-loop__keras",
        "checkpointing__keras",
        "eager-execution__tensorflow",
        "retracing__tensorflow",
        "small-workload__keras_short_epochs",
        "small-workload__keras_bilstm",
    ),
    "everyday": (
        "cache-clearing__torch_accumulation",
        "checkpointing__tensorflow_manager",
        "checkpointing__torch_trainer_class",
        "column-major__torch_gene_expression",
        "eager-execution__keras_vae_run_eagerly",
        "host-sync__torch_embedding_export",
        "host-sync__torch_recall_at_k",
        "host-to-device-copy__torch_graph_adjacency",
        "input-wait__tensorflow_bucket_shards",
        "input-wait__torch_feature_store",
        "native-input__tensorflow_png_files",
        "python-input__keras_rolling_windows",
        "python-input__torch_collate_ngrams",
        "python-input__torch_dqn_replay",
        "python-input__torch_pil_thumbnails",
        "retracing__tensorflow_nested_function",
        "slow-callback__keras_history_json",
        "small-workload__torch_neural_ode",
        "work-between-steps__tensorflow_bootstrap",
        "work-between-steps__torch_gan_samples",
    ),
    "jax": ("python-input__jax", "retracing__jax", "host-sync__jax"),
}
"""A small run takes the first job of each part."""
PARTS = ["driver", *FAULTS, "alerts", "healthy", "sharing", "cost"]
HEALTHY = (
    "compute__torch",
    "compute__torch_no_sync",
    "compute__torch_from_lists",
    "compute__torch_middling",
    "compute__torch_pausing",
    "compute__lightning",
    "compute__transformers",
    "compute__keras",
    "compute__keras_cached",
    "compute__tensorflow_loop",
    "compute__jax",
)
_ANY_HEALTHY = ("compute__torch", "compute__jax", "compute__keras")
_ALERTS = (
    ("cpu-only", _ANY_HEALTHY),
    ("stalled", ("stalled__transformers", "stalled__torch", "stalled__jax")),
    ("underfed", ("python-input__torch_dataset", "python-input__jax", "python-input__keras")),
    ("underfed", ("input-wait__torch_dataset",)),
    ("underfed", ("input-wait__keras",)),
    ("underfed", ("small-workload__keras_short_epochs",)),
    (COULD_BE_FASTER, ("python-input__torch_then_item",)),
    (COULD_BE_FASTER, ("python-input__keras_generator",)),
)
"""Each alert is tried with the first of its jobs that can run."""
_PACKAGES = {
    FrameworkName.PYTORCH: "torch",
    FrameworkName.JAX: "jax",
    FrameworkName.TENSORFLOW: "tensorflow",
}


class Check(NamedTuple):
    name: str
    run: Callable[[Plan], Iterator[Row]]
    lacks: list[str]
    """The check is skipped because these packages are missing."""
    in_a_small_run: bool = True


def checks_of(part: str, workspace: Workspace) -> Iterator[Check]:
    usual = _first_that_runs(_ANY_HEALTHY, workspace)
    if part in FAULTS:
        for number, script in enumerate(FAULTS[part]):
            yield Check(script, partial(check_fault, script), workspace.lacks(script), number == 0)
    elif part == "driver":
        yield Check("nvml", partial(check_nvml, usual), workspace.lacks(usual))
        for framework, package in _PACKAGES.items():
            run = partial(check_self_test, framework, workspace.python_with(package))
            yield Check(f"self-test-{package}", run, workspace.missing(package))
    elif part == "alerts":
        for topic, scripts in _ALERTS:
            script = _first_that_runs(scripts, workspace)
            run, is_quick = partial(check_alert, topic, script), topic == "cpu-only"
            yield Check(f"alert-{topic}.{script}", run, workspace.lacks(script), is_quick)
    elif part == "healthy":
        yield from (_healthy([script], workspace, script == usual) for script in HEALTHY)
    elif part == "sharing":
        yield _healthy([usual, usual], workspace, in_a_small_run=True)
    else:
        yield Check("cost", partial(check_cost, usual), workspace.lacks(usual))


def _healthy(scripts: list[str], workspace: Workspace, in_a_small_run: bool) -> Check:
    run = partial(check_healthy, scripts)
    return Check("+".join(scripts), run, workspace.lacks(scripts[0]), in_a_small_run)


def _first_that_runs(scripts: tuple[str, ...], workspace: Workspace) -> str:
    return next((script for script in scripts if not workspace.lacks(script)), scripts[0])
