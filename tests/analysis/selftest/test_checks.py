"""The quick checks run here on made-up facts, for machines that a test cannot set up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.builds import visible_gpus
from gpumon.analysis.selftest.report import compare, quick_report
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.selftest.changes import Variable
from gpumon.model.selftest.environments import Kind
from gpumon.model.selftest.facts import (
    Build,
    Compilers,
    Computer,
    Copy,
    CudaCard,
    CudaView,
    Facts,
    Holder,
    Interpreter,
    Libraries,
    Library,
    Nvml,
    Package,
    Via,
)
from gpumon.monitor.knowledge import knowledge

PCI = "0000:01:00.0"
RTX = Gpu(
    "GPU-a",
    0,
    "NVIDIA GeForce RTX 3070",
    "0000" + PCI,
    86,
    memory_used_mib=300,
    memory_total_mib=8192,
)
PYTHON = Interpreter(
    "/env/bin/python", "/env", Kind.VENV, "3.10.4", pip=("/env/bin/python", "-m", "pip")
)
WINDOWS = Computer(windows=True, nvidia_cards=1)
NO_NVML = {"nvml": Nvml(error=12, fault="Not found."), "cuda": CudaView(load_error="not found")}
RUNTIME = Library("cudart", "libcudart.so.12", "/cuda/libcudart.so.12", Via.SYSTEM)


def build(
    version="2.22.0", cuda="12.5", name="TensorFlow", code=(60, 70, 80, 89, 90), ptx=(90,), **more
):
    framework = Framework(FrameworkName(name), version, "/env", cuda is not None, code, ptx)
    return Build(framework, "/env/site-packages/x", cuda, **more)


def on(capability=86, ceiling=12080, driver="570.86", **gpu):
    nvml = Nvml((replace(RTX, capability=capability, **gpu),), driver, ceiling)
    return {
        "nvml": nvml,
        "cuda": CudaView(version=ceiling, cards=(CudaCard("RTX", PCI, capability),)),
    }


def packages(*names):
    pairs = [name.split("=") for name in names]
    return tuple(Package(name, version, f"/env/site-packages/{name}") for name, version in pairs)


def wanted(*libraries):
    return Libraries(libraries)


def report(**changes):
    healthy = Facts(
        Computer(nvidia_cards=1), PYTHON, build=build(), libraries=wanted(RUNTIME), **on()
    )
    return quick_report(replace(healthy, **changes), knowledge())


TF_210 = build("2.10.1", "11.2", code=(35, 50, 60, 70, 75, 80), ptx=(80,), cudnn="8")
TF_23 = build("2.3.4", "10.1", code=(35, 52, 60, 70), ptx=(70,))
TORCH = build("2.7.1", "12.6", "PyTorch", (50, 60, 70, 75, 80, 86, 90), ())
CUDNN_84 = Library(
    "cudnn", "cudnn64_8.dll", r"C:\cuda\bin\cudnn64_8.dll", Via.VARIABLE, version="8.4.1"
)
UNUSED = Library("cudart", "cudart64_110.dll", copies=(Copy(r"C:\cuda\bin\cudart64_110.dll"),))
CASES = [
    ("no-driver", "nothing to fix", {"computer": Computer(nvidia_cards=0), **NO_NVML}),
    ("no-driver", "nvidia.com/drivers", {"computer": WINDOWS, "build": TF_210, **NO_NVML}),
    (
        "no-driver",
        "Enroll MOK",
        {"computer": Computer(nvidia_cards=1, secure_boot=True), **NO_NVML, "nvml": Nvml(error=9)},
    ),
    (
        "no-driver",
        "Reinstall",
        {"libraries": wanted(RUNTIME, Library("nvml", "libnvidia-ml.so.1"))},
    ),
    (
        "no-gpu-attached",
        "runtime",
        {"computer": Computer(), "nvml": Nvml(error=9), "cuda": CudaView(init_error=100)},
    ),
    (
        "docker-no-gpu",
        "--gpus all",
        {"computer": Computer(container=True, nvidia_cards=1), **NO_NVML},
    ),
    ("wsl-gpu-not-exposed", "wsl --update", {"computer": Computer(wsl=1), **NO_NVML}),
    (
        "device-permission",
        "usermod -aG video",
        {
            "computer": Computer(refused_device_files=("/dev/nvidia0",), device_group="video"),
            "nvml": Nvml(error=4),
            "cuda": CudaView(init_error=100),
        },
    ),
    (
        "wsl-libcuda-not-found",
        "/usr/lib/wsl/lib",
        {
            "build": TF_210,
            "libraries": wanted(
                replace(CUDNN_84, version="8.1.0"),
                Library("driver-link", "libcuda.so", copies=(Copy("/usr/lib/wsl/lib/libcuda.so"),)),
            ),
        },
    ),
    ("driver-too-old", "525 or later", on(ceiling=11040, driver="470.82")),
    ("driver-too-old", "418 or later", {"build": TF_23, **on(70, 10000, "410.48")}),
    ("driver-too-old", "whl/cu126", {"build": build("2.13.0", "13.0", "PyTorch", (75, 86), ())}),
    (
        "windows-native-tf",
        "tensorflow==2.10.1",
        {"computer": WINDOWS, "build": build("2.15.0", None)},
    ),
    (
        "windows-native-tf",
        "python=3.10",
        {
            "computer": WINDOWS,
            "build": build(cuda=None),
            "interpreter": replace(PYTHON, version="3.12.1"),
        },
    ),
    (
        "cpu-only-build",
        "uninstall --yes tensorflow-cpu",
        {"build": build(cuda=None), "packages": packages("tensorflow-cpu=2.22.0")},
    ),
    (
        "cpu-only-build",
        "tensorflow=*=cuda*",
        {
            "build": build(cuda=None),
            "packages": (Package("tensorflow", "2.22.0", "/x", "mkl_py310"),),
        },
    ),
    ("cpu-only-build", "whl/cu128", {"build": build("2.7.1+cpu", None, "PyTorch"), **on(120)}),
    ("cpu-only-build", "jax[cuda12]", {"build": build("0.10.2", None, "JAX")}),
    (
        "clashing-packages",
        "tensorflow tensorflow-cpu",
        {
            "build": build(cuda=None),
            "packages": packages("tensorflow=2.22.0", "tensorflow-cpu=2.22.0"),
        },
    ),
    (
        "tensorflow-gpu-package",
        "tensorflow[and-cuda]",
        {"build": None, "packages": packages("tensorflow-gpu=2.12.0")},
    ),
    ("numpy2-abi", "numpy<2", {"build": TF_210, "packages": packages("numpy=2.2.6")}),
    (
        "numpy-mismatch",
        "numpy<2.1",
        {"build": build("2.18.1", requires=("numpy<2.1",)), "packages": packages("numpy=2.3.0")},
    ),
    (
        "protobuf-mismatch",
        "protobuf<3.21",
        {"build": TF_23, "packages": packages("protobuf=4.24.4"), **on(70)},
    ),
    (
        "protobuf-mismatch",
        "protobuf>=6.31",
        {"build": build(requires=("protobuf>=6.31",)), "packages": packages("protobuf=3.20.3")},
    ),
    ("cpu-no-avx", "virtual machine", {"computer": Computer(has_avx=False)}),
    (
        "msvc-runtime-missing",
        "vc_redist.x64",
        {"libraries": wanted(Library("msvcp", "msvcp140_1.dll"))},
    ),
    ("install-unreadable", "your own user", {"build": build(unreadable=("/env/x",))}),
    ("gpu-too-new", "tensorflow[and-cuda]", {"build": TF_23}),
    ("gpu-too-new", "nvcr.io", {"build": build("2.19.0"), **on(120)}),
    ("gpu-too-new", "whl/cu128", {"build": TORCH, **on(120)}),
    ("gpu-too-old", "==2.15.1", on(52)),
    (
        "gpu-too-old",
        "whl/cu126",
        {"build": build("2.8.0", "12.8", "PyTorch", (70, 75, 120), ()), **on(61)},
    ),
    (
        "gpu-too-old",
        "jax[cuda12]",
        {"build": build("0.10.2", "13.0", "JAX", (), ()), **on(61, 13000, "580.1")},
    ),
    (
        "cuda-libs-missing",
        r'set "PATH=C:\cuda\bin;%PATH%"',
        {"computer": WINDOWS, "build": TF_210, "libraries": wanted(UNUSED)},
    ),
    (
        "cuda-libs-missing",
        "cudatoolkit=11.2 cudnn=8.1",
        {
            "build": TF_210,
            "interpreter": replace(PYTHON, kind=Kind.CONDA),
            "libraries": wanted(replace(UNUSED, copies=())),
        },
    ),
    (
        "store-python-dll-search",
        "add_dll_directory",
        {
            "computer": WINDOWS,
            "build": TF_210,
            "interpreter": replace(PYTHON, from_store=True),
            "libraries": wanted(UNUSED),
        },
    ),
    (
        "zlibwapi-missing",
        "64-bit",
        {"build": TF_210, "libraries": wanted(CUDNN_84, Library("zlib", "zlibwapi.dll"))},
    ),
    (
        "libdevice-missing",
        "--xla_gpu_cuda_data_dir=/env",
        {"compilers": Compilers("/ptxas", None, "/env")},
    ),
    ("ptxas-missing", "nvidia-cuda-nvcc-cu12", {"compilers": Compilers(None, "/libdevice")}),
    ("cudnn-init-no-memory", "ALLOW_GROWTH=true", {"build": TF_23, **on(75)}),
    (
        "gpu-watchdog-timeout",
        "smaller batch",
        {"computer": Computer(gpu_resets=("2026-12-20 10:00 UTC",))},
    ),
    (
        "sysmem-fallback",
        "smaller batch",
        {
            "build": TORCH,
            "nvml": replace(
                on(wddm=True, memory_used_mib=8100)["nvml"],
                holders=(Holder(7, "train.py", 1.0, "GPU-a", is_target=True),),
            ),
        },
    ),
    (
        "cuda-visible-devices",
        "unset JAX_PLATFORMS",
        {
            "build": build("0.10.2", "12.0", "JAX", (), ()),
            "variables": (Variable("JAX_PLATFORMS", "cpu"),),
        },
    ),
]


@pytest.mark.parametrize(("cause", "advice", "facts"), CASES)
def test_the_root_cause_and_its_fix(cause, advice, facts):
    root = report(**facts).findings[0]
    fix = f"{root.fix.text} {root.fix.command}"
    assert (root.id, root.severity.is_fault) == (cause, True)
    assert advice in fix
    for wrong in ("install tensorflow-gpu", "System32", "--privileged", "TdrLevel", "CUDA_DIR="):
        assert wrong not in fix


@pytest.mark.parametrize(
    "facts",
    [
        {},
        on(ceiling=12000, driver="525.60"),
        on(89),
        {"build": TORCH},
        {"build": build("2.9.0", "13.0", "PyTorch", (80, 120), ()), **on(121, 13000, "580.1")},
        {
            "build": TF_210,
            "compilers": Compilers(),
            "packages": packages("protobuf=3.20.3", "numpy=1.26.4"),
        },
        {"build": TF_210, "packages": packages("tensorflow-gpu=2.10.1")},
        {"build": build("2.10.0", None), "packages": packages("tensorflow-directml-plugin=0.4.0")},
        {
            "computer": Computer(container=True),
            "libraries": wanted(RUNTIME, Library("zlib", "zlibwapi.dll")),
        },
        {
            "nvml": replace(
                on(memory_used_mib=8000)["nvml"],
                holders=(Holder(7, "me.py", 1.0, "GPU-a", 7900, is_target=True),),
            )
        },
    ],
)
def test_no_false_fault(facts):
    found = report(**facts)
    assert [each.id for each in found.findings if each.severity.is_fault] == []
    assert found.gpu.value == "unknown"


def test_both_numberings_of_mixed_cards_are_given():
    old = replace(RTX, uuid="GPU-b", name="Quadro P400", pci="00000000:00:03.0", capability=61)
    fast, slow = CudaCard("RTX", PCI, 86), CudaCard("P400", "0000:00:03.0", 61)
    found = report(
        nvml=Nvml((old, replace(RTX, index=1)), "570.86", 12080),
        cuda=CudaView(cards=(fast,)),
        unmasked_cuda=CudaView(cards=(fast, slow)),
        variables=(Variable("CUDA_VISIBLE_DEVICES", "0"),),
    )
    assert next(check for check in found.checks if check.id == "visibility").details == (
        "RTX 3070: GPU 1 in nvidia-smi, GPU 0 in TensorFlow",
        "Quadro P400: GPU 0 in nvidia-smi, hidden from TensorFlow",
    )


@pytest.mark.parametrize(
    ("value", "indexes"),
    [
        ("2,1", [2, 1]),
        ("0,2,-1,1", [0, 2]),
        ("0,0", []),
        ("GPU-1", [1]),
        ("GPU-", []),
        (" 1abc", [1]),
        ("0,GPU-1", [0]),
    ],
)
def test_the_variable_is_read_as_cuda_reads_it(value, indexes):
    gpus = [Gpu(f"GPU-{index}", index, "Card") for index in range(3)]
    assert [gpu.index for gpu in visible_gpus(value, gpus)] == indexes


def test_a_comparison_points_only_at_real_differences():
    def in_env(prefix, numpy):
        library = replace(RUNTIME, path=f"{prefix}/lib/libcudart.so.12")
        python = replace(PYTHON, prefix=prefix)
        return report(interpreter=python, libraries=wanted(library), packages=packages(numpy))

    rows = compare(in_env("/one", "numpy=2.1"), in_env("/two", "numpy=2.2"))
    assert [(row.name, row.left, row.right) for row in rows if row.differs] == [
        ("numpy", "2.1", "2.2")
    ]


@given(st.lists(st.sampled_from([facts for _, _, facts in CASES]), max_size=4), st.text(max_size=8))
def test_any_mixture_of_faults_gets_an_answer_root_first(mixture, odd):
    facts = {name: value for each in mixture for name, value in each.items()}
    facts.setdefault("packages", packages(f"numpy={odd.replace('=', '')}"))
    facts.setdefault(
        "variables", (Variable("CUDA_VISIBLE_DEVICES", odd), Variable("CUDA_CACHE_MAXSIZE", odd))
    )
    found = report(**facts)
    ids = [each.id for each in found.findings]
    assert "check-failed" not in ids, found.findings
    assert all(each.caused_by in (None, *ids[:at]) for at, each in enumerate(found.findings))
    assert found.gpu.value != "usable"
