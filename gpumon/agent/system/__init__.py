"""This package puts the differences between operating systems behind one interface."""

import sys

from gpumon.agent.system.interface import System


def this_system() -> System:
    if sys.platform == "win32":
        from gpumon.agent.system.windows import Windows

        return Windows()
    from gpumon.agent.system.linux import Linux

    return Linux()
