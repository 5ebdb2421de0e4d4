import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.reports.redaction import redacted


@pytest.mark.parametrize(
    ("text", "private"),
    [
        (r"C:\Users\First Last\anaconda3\python.exe", "Last"),
        ("/home/someone/env and /mnt/c/Users/someone/x", "someone"),
        ("https://me:s3cret@example.org/simple", "s3cret"),
        ("WANDB_API_KEY=abc123def", "abc123def"),
        ("{'password': 'abc123def'}", "abc123def"),
        ('wandb.login(key="local-Zx81kQ0pLm4Tt7Yy2Bb9")', "Zx81"),
        ("login('0123456789abcdef0123456789abcdef')", "0123"),
        ("with hf_abcdefghijklmnopqrstuvwxyz", "hf_abc"),
        ("retrieving CUDA diagnostic information for host: lab-pc-7", "lab-pc-7"),
        ("lab cannot be reached: connect to host gpu07.example.org port 22", "gpu07"),
        ("write to someone@example.org", "someone"),
        ("/data/Quill_envs/tf", "Quill"),
        ("GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", "8932f937"),
    ],
)
def test_what_identifies_someone_goes(text, private):
    assert private not in redacted(text, ["quill"])


def test_what_a_helper_needs_stays():
    text = "root cause: /usr/lib/libcudart.so.12, driver 570.86.15, gpu_device.cc:2251, quilling"
    assert redacted(text, ["root", "gpu", "quill"]) == text


@given(
    st.text("xyzäß.+(", min_size=3, max_size=9), st.sampled_from(["/srv/{}/env", "on {}.", "{}"])
)
def test_any_name_goes(name, place):
    assert name not in redacted(place.format(name), [name])
