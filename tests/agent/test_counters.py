"""Windows' counters and event log, from their text."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.gpu.counters import with_counters
from gpumon.analysis.live.conditions import CardSnapshot, card_conditions
from gpumon.model.readings.gpus import Gpu, GpuProcess

NVIDIA, INTEL = "luid_0x00000000_0x0000D1C2_phys_0", "luid_0x00000000_0x0000a18d_phys_0"
DESKTOP = GpuProcess(7, graphics=True)
CARD = Gpu("a", 0, "RTX", "00000000:0A:00.0", None, True, 80, 8000, 8192)
CARD = replace(CARD, processes=(GpuProcess(42), DESKTOP))


def filled(loads, dedicated=None, shared=None, card=CARD):
    counters = SimpleNamespace(
        read=lambda: (loads, dedicated or {}, shared or {}), bus_of={0xD1C2: 10, 0xA18D: 0}.get
    )
    return with_counters([card], counters)[0]


@pytest.mark.parametrize("engine", ["Cuda", "Compute_0", "3D", "Graphics_1", "compute 1"])
def test_a_process_s_load_is_its_busiest_computing_engine_on_that_card(engine):
    loads = {
        f"pid_42_{NVIDIA}_eng_3_engtype_{engine}": 75,
        f"pid_42_{NVIDIA}_eng_4_engtype_Copy": 99,
        f"pid_42_{INTEL}_eng_0_engtype_3D": 98,
        f"pid_7_{NVIDIA}_eng_0_engtype_3D": 4,
        f"pid_7_{NVIDIA}_eng_9_engtype_VideoDecode": 60,
    }
    assert [process.load_percent for process in filled(loads).processes] == [75, 4]


def test_counters_that_miss_the_work_give_no_figure_and_nvml_s_own_are_kept():
    assert filled({f"pid_42_{NVIDIA}_eng_0_engtype_3D": 0}).processes[0].load_percent is None
    own = replace(CARD, processes=(GpuProcess(42, load_percent=70),))
    assert (
        filled({f"pid_42_{NVIDIA}_eng_0_engtype_3D": 50}, card=own).processes[0].load_percent == 70
    )


def test_memory_is_capped_at_the_card_s_and_a_spill_is_pointed_out():
    card = filled({}, {f"pid_42_{NVIDIA}": 20 << 30}, {f"pid_42_{NVIDIA}": 3 << 30})
    assert [process.memory_mib for process in card.processes] == [8000, None]
    assert "3.0 GB of RAM" in card_conditions(CardSnapshot(card))[0].reason
    assert card_conditions(CardSnapshot(replace(card, memory_used_mib=4000))) == ()


@given(st.dictionaries(st.text() | st.just(f"pid_42_{NVIDIA}_eng_1_engtype_"), st.floats(-9, 1e9)))
def test_any_instances_give_a_load_in_range(loads):
    assert all(0 <= (process.load_percent or 0) <= 100 for process in filled(loads).processes)
