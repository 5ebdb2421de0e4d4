#!/usr/bin/env bash
# Sets up all that the tests need, and runs them. Arguments go to pytest.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/setup.sh"

want_python
if [[ ${1:-} == --gpu ]]; then # The suite for real cards. Further arguments go to it.
    install_wanted_packages
    install_project ""
    peers=$venv/peers # Apart, as nvitop wants an older nvidia-ml-py.
    [[ -x $peers/bin/gpustat ]] || { "$python" -m venv --clear "$peers" &&
        "$peers/bin/pip" install -q --disable-pip-version-check -r "$root/packaging/peers.txt"; }
    PATH=$PATH:$peers/bin exec "$venv/bin/gpumon" gpu-suite "${@:2}"
fi
if [[ ${1:-} == --quick ]]; then # These need no framework, compiler or display.
    install_wanted_packages
    install_project "[test]"
    cd "$root"
    no_qt=(-p no:pytest-qt -W ignore::pytest.PytestConfigWarning)
    exec "$venv/bin/python" -m pytest -q -n auto "${no_qt[@]}" @tests/quick.txt "${@:2}"
fi
want_program gcc gcc
[[ -e /usr/include/stdio.h ]] || wanted_packages+=(libc6-dev)
if [[ ${1:-} == --simulated-card ]]; then # The same suite, on the simulated card.
    install_wanted_packages
    install_project "[test]"
    cd "$root"
    exec "$venv/bin/python" -m tests.rig.suite "${@:2}"
fi
want_qt_libraries
want_program Xvfb xvfb
want_program dbus-daemon dbus
want_program openbox openbox
want_program dunst dunst
want_program trayer trayer
want_program gtk-sni-tray-standalone haskell-gtk-sni-tray-utils
want_program xdotool xdotool
want_program xprop x11-utils
want_program import imagemagick
want_program ssh openssh-client
want_program setpriv util-linux
PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep -F libwrap.so >/dev/null || wanted_packages+=(libwrap0)
if [[ " $* " == *" --wine "* || " $* " == *" --installer "* ]]; then
    command -v micromamba >/dev/null || fail "these tests need micromamba; see mamba.readthedocs.io"
    want_program makensis nsis
    want_program wine wine
    want_program x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
fi
if [[ " $* " == *" --vm "* ]]; then
    want_program qemu-system-x86_64 qemu-system-x86
    want_program cpio cpio
    want_program depmod kmod
    wanted_packages+=(busybox-static python3-venv)
fi
if [[ " $* " == *" --slurm "* ]]; then
    PATH=$PATH:/usr/sbin
    want_program slurmctld slurmctld
    want_program slurmd slurmd
    want_program srun slurm-client
    want_program munged munge
    want_program ip iproute2
fi
install_wanted_packages
# The tests import a small part of each framework, and compiling the whole of them takes minutes.
# shellcheck disable=SC2086  # A list of requirements.
install_project "[dev]" --no-compile ${GPUMON_TEST_EXTRAS:-}
unpack_server sshd openssh-server
unpack_server prometheus prometheus
unpack_server promtool promtool
# Started by root, sshd insists on having a user to drop its rights to.
((EUID != 0)) || id sshd &>/dev/null || useradd --system --no-create-home sshd

cd "$root"
unset PYTHONDONTWRITEBYTECODE # The tests start gpumon hundreds of times.
# gpumon sees every job on the machine, so tests run side by side only where they can be kept apart.
workers=()
if unshare --pid --fork --mount-proc true 2>/dev/null; then
    export GPUMON_TEST_PYTHON=$venv/bin/python
    workers=(--dist worksteal --tx "2*popen//python=tests/rig/isolated-python")
fi
exec "$venv/bin/python" -m pytest "${workers[@]}" "$@"
