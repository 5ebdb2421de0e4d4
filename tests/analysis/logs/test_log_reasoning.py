import pytest

from gpumon.model.results.findings import GpuState, Severity
from gpumon.model.results.logs import Setup, Tone
from gpumon.monitor.logs import explain
from tests.analysis.logs import messages as m
from tests.analysis.logs.messages import created, faults, found, opened, tf, torch


@pytest.mark.parametrize(
    ("log", "was_found", "undecided"),
    [
        (created(), True, False),
        ("[PhysicalDevice(name='/physical_device:GPU:0', device_type='GPU')]", True, False),
        ("[CudaDevice(id=0)]", True, False),
        (m.OLD_CUDNN, True, False),
        (found(), None, True),
        ('name: "/device:XLA_GPU:0"\ndevice_type: "XLA_GPU"', None, True),
        (tf("device:GPU:0 with 4000 MB memory) -> physical PluggableDevice"), None, True),
        (tf("Adding visible gpu devices: ", "Compiled cluster using XLA!"), None, True),
        ("Epoch 1/5", None, True),
        (m.unloaded("libcudnn.so.8"), False, False),
        (m.OLD_CARD, False, False),
        (
            m.jax("CUDA backend failed to initialize: Outdated cuDNN installation found"),
            False,
            False,
        ),
        ("Num GPUs Available:  0", False, True),
        (m.NO_DEVICE, False, True),
    ],
)
def test_whether_the_gpu_was_found(log, was_found, undecided):
    report = explain(log)
    assert (report.gpu_found, report.undecided) == (was_found, undecided)
    assert ("self-test" in report.summary) == undecided


def test_a_listed_gpu_can_still_be_unusable():
    report = explain(created() + m.OLD_CUDNN)
    assert (report.gpu_found, report.gpu) == (True, GpuState.UNUSABLE)


@pytest.mark.parametrize(
    ("log", "cause", "symptom"),
    [
        (m.NO_CONVOLUTION + m.OLD_CUDNN, "cudnn-version-mismatch", "kernel-failed"),
        (m.unloaded("libcudnn.so.8") + m.SKIPPING, "cudnn-missing", "gpu-not-listed"),
        (
            m.NO_CUDA_JAXLIB + "No GPU/TPU found, falling back to CPU",
            "cpu-only-build",
            "gpu-not-listed",
        ),
    ],
)
def test_a_symptom_is_folded_under_its_cause(log, cause, symptom):
    first, second = explain(log).findings
    assert (first.id, second.id, second.caused_by) == (cause, symptom, cause)
    assert (second.severity, second.fix) == (Severity.INFO, None)


def test_a_symptom_alone_offers_the_self_test():
    assert faults(m.NO_CONVOLUTION) == ["kernel-failed"]
    assert explain(m.NO_CONVOLUTION).undecided


def test_a_cause_silences_those_that_print_the_same_lines():
    assert faults(m.OLD_CUDNN + m.NO_CUDNN_HANDLE) == ["cudnn-version-mismatch"]
    assert faults(m.NO_DEVICE + m.NO_KERNEL_DRIVER) == ["no-driver"]


def test_a_failed_jax_plugin_is_not_a_missing_one():
    assert faults(m.jax("Jax plugin configuration error") + m.NO_CUDA_JAXLIB) == ["gpu-not-listed"]


@pytest.mark.parametrize(
    ("library", "capability", "expected"),
    [
        ("libcudart.so.10.1", "8.6", ["gpu-too-new"]),
        ("cudart64_100.dll", "8.9", ["gpu-too-new"]),
        ("libcudart.so.10.1", "7.5", []),
        ("libcudart.so.11.0", "8.6", []),
        ("cudart64_12.dll", "8.9", []),
    ],
)
def test_capability_against_cuda(library, capability, expected):
    assert faults(opened(library) + found(capability) + created()) == expected


@pytest.mark.parametrize(
    ("capability", "name", "severity"),
    [
        ("5.0", "gpu-too-old", Severity.PROBLEM),
        ("9.0", "gpu-too-new", Severity.WARNING),
        ("12.0", "gpu-too-new", Severity.PROBLEM),
    ],
)
def test_compiling_from_ptx_is_as_bad_as_the_card_makes_it(capability, name, severity):
    root = explain(tf(f"{m.JIT} {capability}.")).findings[0]
    assert (root.id, root.severity) == (name, severity)


def test_no_kernel_image_takes_its_side_from_the_card():
    failure = torch("RuntimeError: CUDA error: no kernel image is available for execution")
    assert faults(m.torch_sm(61, "sm_75 sm_80") + failure) == ["gpu-too-old"]
    assert faults(m.torch_sm(120, "sm_75 sm_80") + failure) == ["gpu-too-new"]
    assert faults(m.torch_cc("8.7", "8.0", "9.0") + failure) == ["gpu-too-new"]
    assert explain(failure).undecided


def test_an_old_card_beside_one_that_trains_is_no_fault():
    assert faults(m.OLD_CARD + created()) == []


@pytest.mark.parametrize(
    ("log", "is_slow"),
    [
        (tf(m.ADDING) + created(at="10:04:00"), True),
        (tf(m.ADDING, at="23:58:00") + created(at="00:03:00"), True),
        (opened("cublas64_11.dll") + opened("cublasLt64_11.dll", at="10:06:00"), True),
        (tf(m.ADDING) + created(at="10:00:20"), False),
        (tf(m.ADDING) + created(at="15:00:00"), False),
        (opened("libcudart.so.11.0") + opened("libcuda.so.1", at="10:09:00"), False),
        (created() + opened("libcublas.so.11", at="10:09:00"), False),
    ],
    ids=["set-up", "midnight", "cublas", "quick", "another run", "after import", "loading data"],
)
def test_silence_is_a_slow_start_only_inside_start_up(log, is_slow):
    assert faults(log) == ["slow-start"] * is_slow


def test_a_slow_start_is_folded_under_a_card_that_is_too_new():
    log = opened("libcudart.so.10.1") + found("8.6") + tf(m.ADDING) + created(at="10:06:00")
    cause, slow = explain(log).findings[:2]
    assert (cause.id, slow.id, slow.caused_by) == ("gpu-too-new", "slow-start", "gpu-too-new")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (found(free="7.50GiB") + m.OOM, ["gpu-oom"]),
        (found(free="300.00MiB") + m.OOM, ["gpu-memory-held", "gpu-oom"]),
        (found() + created() + found(free="100.00MiB") + m.OOM, ["gpu-oom"]),
        (m.torch_oom(own="22.50 GiB"), ["gpu-oom"]),
        (m.torch_oom(own="3.00 GiB"), ["gpu-memory-held", "gpu-oom"]),
        (m.torch_oom(own="3.00 GiB", wanted="90.00 GiB"), ["gpu-oom"]),
        (m.torch_oom(own="3.00 GiB", free="20.00 GiB", wanted="20.50 GiB"), ["gpu-oom"]),
        (created() + m.refused("7.00G", "6.30G"), []),
        (created() + m.refused("7.00G", "2.00G"), ["gpu-memory-held"]),
    ],
)
def test_too_big_against_held(log, expected):
    assert faults(log) == expected


@pytest.mark.parametrize("noise", [m.SKIPPING, m.NO_DEVICE, m.NO_KERNEL_DRIVER, m.NO_CUDA_JAXLIB])
def test_other_frameworks_are_beside_the_point_in_a_pytorch_run(noise):
    assert faults(noise + torch("UserWarning: something else")) == []
    assert faults(noise + m.torch_oom(own="23.50 GiB")) == ["gpu-oom"]


@pytest.mark.parametrize(
    "hint",
    [
        torch("UserWarning: something else") + "10/10 - 1s 9ms/step - loss: 0.5\n",
        "GPU available: False\n",
        "LD_LIBRARY_PATH: /opt/env/site-packages/torch/lib:/usr/lib\n",
    ],
)
def test_a_hint_of_pytorch_does_not_excuse_tensorflow(hint):
    assert faults(m.unloaded("libcudnn.so.8") + hint) == ["cudnn-missing"]


def test_pip_replacing_a_cpu_wheel_is_no_fault():
    assert faults("Successfully uninstalled torch-2.4.0+cpu\n") == []


def test_an_illegal_instruction_on_the_gpu_is_not_about_avx():
    assert "cpu-no-avx" not in faults(torch("CUDA error: an illegal instruction was encountered"))


def test_the_set_up():
    log = opened("cudart64_101.dll") + opened("cudnn64_7.dll") + found("6.1")
    assert explain(log).setup == Setup(
        "TensorFlow", "GeForce Test 100", "6.1", cuda="10.1", cudnn="7", system="Windows"
    )


@pytest.mark.parametrize("separator", ["\n", " "])
def test_each_message_is_marked_by_itself(separator):
    lines = [m.HARMLESS["numa-node"][0], created(), m.OLD_CUDNN]
    report = explain("".join(lines).replace("\n", separator))
    marked = [(report.text[mark.start : mark.end], mark.tone) for mark in report.marks]
    tones = [Tone.HARMLESS, Tone.GOOD, Tone.FATAL]
    assert marked == list(zip(map(str.strip, lines), tones, strict=True))
