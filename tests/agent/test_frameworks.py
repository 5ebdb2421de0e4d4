import pytest

from gpumon.agent.jobs.frameworks import describe_install, find_loaded
from gpumon.model.readings.jobs import FrameworkName

TF, TORCH, JAX = FrameworkName
LINUX, WINDOWS = "/envs/tf/lib/python3.11/site-packages", "C:/envs/tf/Lib/site-packages"
BUILD_INFO = "tensorflow/python/platform/build_info.py"
HEADER = "tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h"


@pytest.mark.parametrize(
    ("folder", "file", "name"),
    [
        (LINUX, "tensorflow/libtensorflow_framework.so.2", TF),
        (LINUX, "tensorflow_core/python/_pywrap_tensorflow_internal.so", TF),
        (WINDOWS, "tensorflow/python/_pywrap_tensorflow_internal.pyd", TF),
        (LINUX, "torch/_C.cpython-311-x86_64-linux-gnu.so", TORCH),
        (WINDOWS, "torch/lib/torch_python.dll", TORCH),
        (LINUX, "jaxlib/xla_extension.so", JAX),
        (WINDOWS, "jaxlib/_jax.pyd", JAX),
    ],
)
@pytest.mark.parametrize("home", ["", "/home/tensorflow/torch"])
def test_a_mapped_library_gives_the_framework_and_its_folder(home, folder, file, name):
    loaded = find_loaded(["/usr/lib/libc.so.6", f"{home}{folder}/{file}"])
    assert loaded.package_folders == ((name, home + folder),)


def test_other_files_are_no_framework():
    loaded = find_loaded(["/data/tensorflow/images.npy", "/usr/lib/libcuda.so.1"])
    assert (loaded.package_folders, loaded.cuda_driver) == ((), True)


def test_directml_is_another_route():
    plugin = f"{WINDOWS}/tensorflow-plugins/tfdml_plugin.dll"
    assert find_loaded([plugin]).other_gpu_route == "DirectML"


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        (
            TF,
            {
                "tensorflow-2.10.1.dist-info/METADATA": "",
                "tensorflow_estimator-2.9.0.dist-info/METADATA": "",
                BUILD_INFO: "[('cuda_compute_capabilities', ['sm_35', 'sm_75', 'compute_80']), "
                "('is_cuda_build', True)]",
            },
            ("2.10.1", True, (35, 75, 80), (80,)),
        ),
        (
            TF,
            {
                BUILD_INFO: "[('is_cuda_build', True)]",
                HEADER: "#define TF_CUDA_COMPUTE_CAPABILITIES 60, 89, 90\n",
            },
            (None, True, (60, 89, 90), (90,)),
        ),
        (TF, {BUILD_INFO: "is_cuda_build = False"}, (None, False, (), ())),
        (TF, {}, (None, None, (), ())),
        (
            TORCH,
            {"torch/version.py": "__version__ = '2.8.0+cpu'\ncuda: Optional[str] = None\n"},
            ("2.8.0+cpu", False, (), ()),
        ),
        (TORCH, {"torch/version.py": "cuda = '12.4'\n"}, (None, True, (), ())),
        (JAX, {"jaxlib-0.6.0.dist-info/METADATA": ""}, ("0.6.0", False, (), ())),
        (JAX, {"jaxlib-1.dist-info/a": "", "jax_plugins/xla_cuda12/a": ""}, ("1", True, (), ())),
    ],
)
def test_what_an_install_s_files_say(tmp_path, name, files, expected):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    found = describe_install(name, LINUX, tmp_path)
    assert (found.version, found.cuda_build, found.machine_code, found.portable_code) == expected
    assert found.environment == "/envs/tf"
