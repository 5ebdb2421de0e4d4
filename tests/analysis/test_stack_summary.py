import pytest

from gpumon.analysis.live.activity.evidence import Work, summarise
from gpumon.model.readings.profiles import Frame, StackRead, ThreadStack
from tests.rig.simulation import FAILED, FIT, PANDAS, TRAINING, stack

LAYER = "_call_impl torch/nn/modules/module.py"


@pytest.mark.parametrize(
    ("frames", "activity"),
    [
        ([FIT], "TRAINING"),
        (["TensorFlowTrainer.fit keras/src/backend/tensorflow/trainer.py"], "TRAINING"),
        (["mat_mul tensorflow/python/ops/gen_math_ops.py"], "TRAINING"),
        (["_call_tf_sessionrun tensorflow_core/python/client/session.py"], "TRAINING"),
        (["backward torch/_tensor.py"], "TRAINING"),
        (["forward /project/net.py", LAYER], "TRAINING"),
        (["iterator_get_next tensorflow/python/ops/gen_dataset_ops.py", FIT], "WAITING_FOR_INPUT"),
        (["func_graph_from_py_func tensorflow/python/framework/func_graph.py", FIT], "PREPARING"),
        (["<module> keras/src/layers/__init__.py"], "PREPARING"),
        (["kaiming_uniform_ torch/nn/init.py"], "PREPARING"),
        (["decode_jpeg tensorflow/python/ops/gen_image_ops.py"], "PREPARING"),
        ([LAYER, "fetch torch/utils/data/_utils/fetch.py"], "PREPARING"),
        (["forward torchvision/transforms/transforms.py", LAYER], "PREPARING"),
        (["interpolate torch/nn/functional.py", "resize torchvision/transforms/f.py"], "PREPARING"),
        (["read PIL/Image.py", "_next_data torch/utils/data/dataloader.py"], "FETCHING"),
        (["fit sklearn/ensemble/_forest.py"], "OTHER_WORK"),
        (["fit /home/me/keras/my_model.py"], "OTHER_WORK"),
    ],
)
def test_what_a_stack_shows(frames, activity):
    assert summarise(stack(*frames)).work is Work[activity]


def test_training_on_any_thread_counts():
    assert summarise(StackRead(PANDAS.threads + TRAINING.threads)).work is Work.TRAINING


@pytest.mark.parametrize("read", [FAILED, StackRead((ThreadStack(()),))])
def test_a_failed_read_shows_nothing(read):
    assert summarise(read) is None


@pytest.mark.parametrize(
    ("file", "active", "activity"),
    [
        ("/project/train.py", False, "TRAINING"),
        ("/project/train.py", True, "OTHER_WORK"),
        ("/project/train.py", None, "OTHER_WORK"),
        ("/usr/lib/python3.11/threading.py", False, "OTHER_WORK"),
    ],
)
def test_a_jitted_call_shows_as_python_asleep_on_the_user_s_line(file, active, activity):
    read = StackRead((ThreadStack((Frame("main", file),), active),))
    assert summarise(read, busy_with_only_jax=True).work is Work[activity]


def test_a_trainer_s_own_script_is_not_importing_for_ever():
    (thread,) = stack("train transformers/trainer.py", "<module> trl/scripts/sft.py").threads
    assert summarise(StackRead((ThreadStack(thread.frames[:-1]),))).work is Work.TRAINING
