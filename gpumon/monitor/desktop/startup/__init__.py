"""These functions add gpumon to the menu, and start it at login. Each may raise OSError."""

import sys

if sys.platform == "win32":
    from gpumon.monitor.desktop.startup import windows as _system
else:
    from gpumon.monitor.desktop.startup import linux as _system

add_to_menu = _system.add_to_menu
set_start_at_login = _system.set_start_at_login
starts_at_login = _system.starts_at_login
