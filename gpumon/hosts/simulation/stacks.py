"""Made-up stacks for the demo's jobs. The real rules say what they mean."""

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Pace, ProcessUse, Profile, Source, ThreadTrace
from gpumon.model.readings.stacks import Frame, ThreadStack
from gpumon.model.source_lines import Line

_READS = 100
_FIT = Frame("fit", "site-packages/keras/src/backend/tensorflow/trainer.py")
_STEP = (
    Frame("quick_execute", "site-packages/tensorflow/python/eager/execute.py"),
    Frame("__call__", "site-packages/tensorflow/python/eager/polymorphic_function/function.py"),
    Frame("wrapper", _FIT.file),
)
_FETCH = Frame("iterator_get_next", "site-packages/tensorflow/python/ops/gen_dataset_ops.py")
_LOADER = Frame("__call__", "site-packages/tensorflow/python/ops/script_ops.py")
_FORWARD = Frame("_call_impl", "site-packages/torch/nn/modules/module.py")
_AUGMENT = Line(31, "image = scipy.ndimage.rotate(image, angle, reshape=False)")
_AROUND_IT = (
    Line(29, "def augment(image, label):"),
    Line(30, "    angle = random.uniform(-15, 15)"),
    Line(31, f"    {_AUGMENT.text}"),
    Line(32, "    return image, label"),
)
_DOWNLOAD = Line(18, "data = session.get(url).content")

HEALTHY_RATE, STARVED_RATE = 14.0, 3.1
OUT_OF_MEMORY = """Traceback (most recent call last):
  File "/demo/sweep.py", line 41, in train
    loss = criterion(model(images), labels)
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.53 GiB.
"""
IN_FIT = ThreadStack((_FIT,))


def made_up_profile(
    name: str, pid: int, framework: FrameworkName, cores: float, gpu_percent: float, second: int
) -> Profile:
    file, is_keras = f"demo/{name}", framework is FrameworkName.TENSORFLOW
    call = Line(58, "model.fit(batches, epochs=40)" if is_keras else "outputs = model(images)")
    supply, function = (_AUGMENT, "augment") if cores else (_DOWNLOAD, "fetch")
    script = Frame("<module>", file, call.number)
    stacks = (
        ThreadStack((*_STEP, _FIT, script) if is_keras else (_FORWARD, script), False),
        ThreadStack((_FETCH, _FIT, script), False),
        ThreadStack((Frame(function, file, supply.number), _LOADER), bool(cores)),
        ThreadStack((Frame("_run_once", "/lib/python3.12/asyncio/base_events.py"),), False),
    )
    waits = _READS if not cores else 78 if 0 < gpu_percent < 30 else 0
    spread_out = tuple(int(n * 37 % _READS < waits) for n in range(_READS))
    driver = (3,) * _READS if name.endswith(".ipynb") else spread_out
    rate = STARVED_RATE if waits else HEALTHY_RATE
    pace = (
        Pace(rate, round(abs(second) * rate), 6, 64, True)
        if cores
        else Pace(None, 412, 6, 64, False)
    )
    return Profile(
        name,
        6.0,
        (ProcessUse(pid, _READS, cores),),
        (framework,),
        stacks,
        (ThreadTrace(pid, driver), ThreadTrace(pid, (2,) * waits)),
        (Source(file, call), Source(file, supply, neighbours=_AROUND_IT if cores else ())),
        Pace() if name.endswith(".ipynb") else pace,
    )
