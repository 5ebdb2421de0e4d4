"""Short logs, made up from the frameworks' message texts."""

from gpumon.monitor.logs import explain


def tf(*messages, at="10:00:00"):
    header = f"2024-03-05 {at}.123456: W tensorflow/core/common_runtime/gpu/gpu_device.cc:77]"
    return "".join(f"{header} {message}\n" for message in messages)


def torch(message):
    return f'  File "/opt/env/site-packages/torch/cuda/__init__.py", line 9, in run\n{message}\n'


def jax(message):
    return f"WARNING:jax._src.xla_bridge:{message}\n"


def unloaded(library, reason=None):
    reason = f"{reason or library}: cannot open shared object file: No such file or directory"
    return tf(f"Could not load dynamic library '{library}'; dlerror: {reason}")


def opened(library, at="10:00:00"):
    return tf(f"Successfully opened dynamic library {library}", at=at)


def found(capability="7.5", free="7.50GiB"):
    major, minor = capability.split(".")
    return tf(
        f"Found device 0 with properties:\nname: GeForce Test 100 major: {major} minor: {minor} "
        f"memoryClockRate(GHz): 1.5\ntotalMemory: 8.00GiB freeMemory: {free}"
    )


def created(megabytes=7000, at="10:00:00"):
    return tf(
        f"Created device /job:localhost/replica:0/task:0/device:GPU:0 with {megabytes} MB memory:  "
        "-> device: 0, name: GeForce Test 100, pci bus id: 0000:01:00.0",
        at=at,
    )


def cuinit(code):
    return tf(f"failed call to cuInit: {code}")


def refused(*sizes):
    ending = "(123456789 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory"
    return tf(*(f"failed to allocate {size} {ending}" for size in sizes))


def torch_oom(own, free="10.00 MiB", wanted="64.00 MiB"):
    return torch(
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {wanted}. GPU 0 has a "
        f"total capacity of 24.00 GiB of which {free} is free. Including non-PyTorch memory, this "
        f"process has {own} memory in use."
    )


def torch_sm(card, supported):
    return torch(
        f"Test Card with CUDA capability sm_{card} is not compatible with the current PyTorch "
        f"installation.\nThe current PyTorch install supports CUDA capabilities {supported}."
    )


def torch_cc(card, *supported):
    rows = (f"- {cc} which supports hardware CC >={cc},<{int(float(cc)) + 1}.0" for cc in supported)
    return torch(
        f"UserWarning: Found GPU0 Test Card which is of compute capability (CC) {card}.\n"
        "The following list shows the CCs this version of PyTorch was built for and the hardware "
        "CCs it supports:\n" + "\n".join(rows)
    )


ADDING = "Adding visible gpu devices: 0"
SKIPPING = tf("Cannot dlopen some GPU libraries.\nSkipping registering GPU devices...")
NO_DEVICE = cuinit("CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected")
NO_KERNEL_DRIVER = tf("kernel driver does not appear to be running on this host (box)")
NO_LIBCUDA = cuinit("UNKNOWN ERROR (-1)") + tf(
    "libcuda reported version is: Not found: was unable to find libcuda.so DSO loaded",
    "kernel reported version is: 535.10.0",
)
NO_CONVOLUTION = "UnknownError: Failed to get convolution algorithm.\n"
NO_CUDNN_HANDLE = tf("Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR")
OLD_CUDNN = tf("Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0.")
OLD_CARD = tf(
    "Ignoring visible gpu device (device: 1) with Cuda compute capability 3.0. The minimum "
    "required Cuda capability is 3.5."
)
OOM = tf("OOM when allocating tensor with shape[64,512] and type float by allocator GPU_0_bfc")
NO_CUDA_JAXLIB = jax("A GPU may be present, but a CUDA-enabled jaxlib is not installed.")
JIT = "TensorFlow was not built with CUDA kernel binaries compatible with compute capability"
WINDOWS = "WARNING:tensorflow:From C:\\env\\Lib\\site-packages\\keras\\losses.py:1: a name is old\n"

CAUSES = {
    "cuda-libs-missing": [
        unloaded("libcudart.so.11.0") + unloaded("libcudnn.so.8") + SKIPPING,
        tf("Could not load dynamic library 'cudart64_110.dll'; dlerror: not found"),
        "ImportError: libcublas.so.9.0: cannot open shared object file: No such file\n",
        tf("Could not find cuda drivers on your machine, GPU will not be used."),
        SKIPPING,
        unloaded("libcusolver.so.11", reason="libnvJitLink.so.12"),
        jax("CUDA backend failed to initialize: Unable to load CUDA. Is it installed?"),
    ],
    "windows-native-tf": [
        "TensorFlow GPU support is not available on native Windows for TensorFlow >= 2.11.\n",
        WINDOWS + "TensorFlow version: 2.15.0\nNum GPUs Available:  0\n",
        WINDOWS + "I tensorflow/core/util/port.cc:113] oneDNN\nGPU available: False\n",
    ],
    "gpu-oom": [
        found() + created() + OOM,
        "InternalError: Failed copying input tensor: Dst tensor is not initialized.\n",
        torch_oom(own="23.50 GiB"),
        "Tried to allocate 2.00 MiB (GPU 0; 4.00 GiB total capacity; 3.50 GiB already allocated)\n",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 99 bytes.\n",
        "RESOURCE_EXHAUSTED: Failed to allocate request for 1.0GiB (99B) on device ordinal 0\n",
    ],
    "out-of-ram": [
        tf("OOM when allocating tensor with shape[9,9] and type float by allocator cpu"),
        "Could not load library cudnn_cnn_infer64_8.dll. Error code 1455\n",
    ],
    "cpu-only-build": [
        torch("AssertionError: Torch not compiled with CUDA enabled"),
        "PyTorch version: 2.4.0+cpu\nIs CUDA available: False\n",
        NO_CUDA_JAXLIB,
        "The requested device appears to be a GPU, but CUDA is not enabled.\n",
    ],
    "gpu-too-new": [
        tf(f"{JIT} 12.0.", "'cuModuleLoadData(&module)' failed with 'CUDA_ERROR_INVALID_PTX'"),
        torch_sm(120, "sm_50 sm_80 sm_90"),
        torch_cc("12.0", "7.5", "8.0", "9.0"),
        opened("cudart64_101.dll") + found("8.6") + created(),
        tf("ptxas does not support CC 8.6", 'failed to get PTX kernel "add" from module: no'),
    ],
    "gpu-too-old": [
        OLD_CARD,
        tf(
            "Ignoring gpu device with Cuda multiprocessor count: 4. The minimum required count is 8"
        ),
        torch_sm(61, "sm_70 sm_75 sm_120"),
        torch_cc("7.0", "7.5", "8.0", "12.0"),
        torch("PyTorch no longer supports this GPU because it is too old."),
    ],
    "cudnn-version-mismatch": [
        OLD_CUDNN + NO_CUDNN_HANDLE + NO_CONVOLUTION,
        jax("Found cuDNN version 8500, but JAX was built against version 8900, which is newer."),
        torch("ImportError: libtorch_cuda.so: undefined symbol: cudnnGetLibConfig"),
    ],
    "driver-too-old": [
        "Status: CUDA driver version is insufficient for CUDA runtime version\n",
        torch("The NVIDIA driver on your system is too old (found version 10010)."),
    ],
    "no-driver": [
        unloaded("libcuda.so.1") + cuinit("UNKNOWN ERROR (303)") + NO_KERNEL_DRIVER,
        tf("Could not load dynamic library 'nvcuda.dll'; dlerror: nvcuda.dll not found"),
        torch("RuntimeError: Found no NVIDIA driver on your system."),
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n",
    ],
    "msvc-runtime-missing": [
        "ImportError: Could not find the DLL(s) 'msvcp140_1.dll'.\n",
        "ImportError: DLL load failed while importing _pywrap_tensorflow_internal: A dynamic link "
        "library (DLL) initialization routine failed.\n",
    ],
    "cudnn-missing": [
        opened("libcudart.so.11.0") + unloaded("libcudnn.so.8") + SKIPPING,
        created() + "Could not load library cudnn_ops_infer64_8.dll. Error code 126\n",
    ],
    "libdevice-missing": [
        created() + tf("libdevice not found at ./libdevice.10.bc", "JIT compilation failed."),
        tf("Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice."),
    ],
    "docker-no-gpu": [
        "WARNING: The NVIDIA Driver was not detected.  GPU functionality will not be available.\n",
        cuinit("UNKNOWN ERROR (-1)")
        + tf("no NVIDIA GPU device is present: /dev/nvidia0 does not exist"),
        tf("retrieving CUDA diagnostic information for host: 0123456789ab") + NO_LIBCUDA,
    ],
    "driver-library-mismatch": [
        NO_DEVICE + tf("kernel version 535.1.0 does not match DSO version 550.2.0"),
        cuinit("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        torch("Error 804: forward compatibility was attempted on non supported HW"),
    ],
    "cusolver-missing": [opened("libcudart.so.11.0") + unloaded("libcusolver.so.10") + SKIPPING],
    "gpu-memory-held": [
        found(free="150.00MiB") + OOM,
        created(megabytes=120) + OOM,
        refused("198.00M"),
        torch_oom(own="2.00 GiB"),
        tf("failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED"),
    ],
    "numpy2-abi": [
        "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.1.0.\n",
        "AttributeError: _ARRAY_API not found\n",
    ],
    "cuinit-unknown-error": [
        cuinit("CUDA_ERROR_UNKNOWN: unknown error"),
        torch("CUDA unknown error - this may be due to an incorrectly set up environment"),
    ],
    "cudnn-init-no-memory": [
        created() + NO_CUDNN_HANDLE + NO_CONVOLUTION,
        tf(
            "Could not create cudnn handle: CUDNN_STATUS_NOT_INITIALIZED",
            "Memory usage: 5000000 bytes free, 8000000000 bytes total.",
            "Possibly insufficient driver version: 535.1.0",
        ),
    ],
    "retracing": ["5 out of the last 5 calls to <function f> triggered tf.function retracing.\n"],
    "tensorflow-gpu-package": [
        'The "tensorflow-gpu" package has been removed!\n',
        "Downloading tensorflow-gpu-2.12.0.tar.gz (2.6 kB)\nerror: metadata-generation-failed\n",
    ],
    "protobuf-mismatch": [
        "TypeError: Descriptors cannot not be created directly.\n",
        "TypeError: Descriptors cannot be created directly.\n",
    ],
    "no-gpu-attached": [NO_DEVICE, torch("RuntimeError: No CUDA GPUs are available")],
    "ptxas-missing": [
        tf("error during compilation of ptx to sass: 'INTERNAL: Failed to launch ptxas'"),
        tf("No PTX compilation provider is available."),
        tf("OP_REQUIRES failed at xla_ops.cc:100 : Not found: ./bin/ptxas not found"),
    ],
    "zlibwapi-missing": [
        "Could not locate zlibwapi.dll. Please make sure it is in your library path!\n",
        "Could not load library cudnn_cnn_infer64_8.dll. Error code 126\n",
        tf("Loaded cuDNN version 8600") + "Process finished with exit code -1073740791\n",
    ],
    "cuda-visible-devices": [
        NO_DEVICE + tf("CUDA_VISIBLE_DEVICES is set to -1 - this hides all GPUs from CUDA"),
        tf("CUDA_VISIBLE_DEVICES is set to an empty string - this hides all GPUs from CUDA"),
        NO_DEVICE + tf("kernel version seems to match DSO: 535.1.0"),
    ],
    "rnn-not-cudnn": [
        "Layer lstm will not use cuDNN kernels since it doesn't meet the criteria.\n",
        "Layer gru will not use cuDNN kernel since it doesn't meet the cuDNN kernel criteria.\n",
    ],
    "cpu-no-avx": [
        tf("was compiled to use AVX instructions, but these aren't available on your machine."),
        "Illegal instruction\n",
    ],
    "wsl-libcuda-not-found": [
        "Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot open shared "
        "object file: No such file or directory\n",
        "OSError: libcuda.so: cannot open shared object file: No such file or directory\n",
    ],
    "wsl-gpu-not-exposed": [
        "Failed to initialize NVML: GPU access blocked by the operating system\n",
        "me@box:/mnt/c/work$ python train.py\n" + NO_KERNEL_DRIVER,
    ],
    "cuda-libs-shadowed": [
        jax("Jax plugin configuration error: Unable to load cuSPARSE. Is it installed?"),
        jax("Found CUDA version 12000, but JAX was built against version 12020, which is newer."),
        "LD_LIBRARY_PATH: /usr/local/cuda/lib64/stubs\n" + NO_LIBCUDA,
    ],
    "gpu-watchdog-timeout": [
        tf("failed to query event: CUDA_ERROR_LAUNCH_TIMEOUT"),
        WINDOWS + tf("failed to query event: CUDA_ERROR_LAUNCH_FAILED"),
    ],
    "store-python-dll-search": [
        "C:\\Apps\\PythonSoftwareFoundation.Python.3.9\\python.exe train.py\n"
        + tf("Could not load dynamic library 'cudart64_110.dll'; dlerror: not found")
    ],
    "fork-after-cuda-init": [
        tf("Failed setting context: CUDA_ERROR_NOT_INITIALIZED: initialization error"),
        torch("RuntimeError: Cannot re-initialize CUDA in forked subprocess."),
        torch(
            "Caught RuntimeError in DataLoader worker process 0.\nCUDA error: initialization error"
        ),
    ],
    "slow-start": [tf(ADDING) + created(at="10:05:30")],
}

HARMLESS = {
    "numa-node": [
        tf("successful NUMA node read from SysFS had negative value (-1)"),
        tf("could not open file to read NUMA node: /sys/bus/pci/devices/0/numa_node"),
        tf("Could not identify NUMA node of platform GPU id 0, defaulting to 0."),
    ],
    "factory-already-registered": [tf("Unable to register cuBLAS factory: Attempting to")],
    "computation-placer": [tf("computation placer already registered.")],
    "tf-trt-missing": [
        tf("TF-TRT Warning: Could not find TensorRT"),
        unloaded("libnvinfer.so.7") + tf("Cannot dlopen some TensorRT libraries."),
        unloaded("libnvinfer_plugin.so.7", reason="libnvrtc.so.11.1"),
    ],
    "onednn-notice": [tf("oneDNN custom operations are on.")],
    "cpu-instructions-notice": [
        tf("This TensorFlow binary is optimized to use available CPU instructions"),
        tf("Your CPU supports instructions that this TensorFlow binary was not compiled to use"),
        tf("wasn't compiled to use AVX instructions, but these are available on your machine"),
    ],
    "adding-visible-gpu": [tf(ADDING)],
    "absl-preinit": ["WARNING: All log messages before absl::InitializeLog() is called are\n"],
    "xla-devices-not-created": [tf("Not creating XLA devices, tf_xla_enable_xla_devices not set")],
    "xla-notice": [
        tf("XLA service 0x1 initialized (this does not guarantee that XLA will be used)."),
        tf("Compiled cluster using XLA!"),
        tf("ptxas warning : Registers are spilled to local memory in function 'f'"),
    ],
    "mlir-notice": [tf("None of the MLIR optimization passes are enabled (registered 2)")],
    "tf32-notice": [tf("TensorFloat-32 will be used for the matrix multiplication.")],
    "interconnect-matrix": [tf("Device interconnect StreamExecutor"), tf("0:   N")],
    "bfc-not-a-failure": [
        tf(
            "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.00GiB with "
            "freed_by_count=0. The caller indicates that this is not a failure"
        )
    ],
    "ptxas-driver-fallback": [
        tf("Couldn't invoke ptxas.exe --version\nRelying on driver to perform ptx compilation."),
        tf("Call to CreateProcess failed. Error code: 2"),
        tf("ptxas does not support CC 8.6", "Falling back to the CUDA driver for PTX compilation"),
    ],
    "ptxas-newer-than-driver": [tf("version is 12.2 which is older than the ptxas CUDA version")],
    "cupti-missing": [unloaded("libcupti.so.11.2"), tf("CUPTI could not be loaded")],
    "delay-kernel": [tf("Skipping the delay kernel"), tf("Delay kernel timed out")],
    "end-of-sequence": [
        tf("Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence"),
        tf("Out of range: End of sequence"),
    ],
    "jax-other-backends": [jax("Unable to initialize backend 'tpu_driver': NOT_FOUND")],
    "gb10-capability-warning": [
        torch(
            "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\nMinimum and Maximum cuda "
            "capability supported by this version of PyTorch is\n(8.0) - (12.0)"
        ),
        torch_cc("8.7", "8.0", "9.0", "12.0"),
    ],
    "allow-growth-override": [tf("Overriding allow_growth setting because of a variable")],
    "allocation-retried": [created() + refused("7.00G", "6.30G")],
    "smi-table": ["| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: 12.4 |\n"],
    "large-allocation": [tf("Allocation of 99999999 exceeds 10% of free system memory.")],
    "cudnn-plan-skipped": [torch("UserWarning: Plan failed with a cudnnException")],
    "overtaken": [unloaded("libcudart.so.11.0") + created()],
    "error-outlived": [
        "Traceback (most recent call last):\n" + torch_oom("23.50 GiB") + "\nEpoch 1/9\nEpoch 2/9\n"
    ],
    "other-framework": [
        NO_DEVICE + NO_KERNEL_DRIVER + SKIPPING + "GPU available: True (cuda), used: True\n",
        NO_CUDA_JAXLIB + "accelerate launch train.py\n",
    ],
}

# What came after an error shows only in a log that has kept its lines.
EVERY_LOG = [
    log
    for name, logs in (*CAUSES.items(), *HARMLESS.items())
    if name != "error-outlived"
    for log in logs
]


def faults(log):
    return [finding.id for finding in explain(log).findings if finding.severity.is_fault]


def outcome(source):
    """All of a report that must not depend on the log's shape."""
    report = explain(source)
    findings = [(each.id, each.severity, each.caused_by) for each in report.findings]
    return report.headline, report.summary, report.gpu, report.setup, findings
