"""These functions add gpumon to the menu, and start it at login. Each may raise OSError."""

import sys

if sys.platform == "win32":
    from gpumon.monitor.desktop.startup.windows import (
        add_to_menu,
        set_start_at_login,
        starts_at_login,
    )
else:
    from gpumon.monitor.desktop.startup.linux import (
        add_to_menu,
        set_start_at_login,
        starts_at_login,
    )

__all__ = ["add_to_menu", "set_start_at_login", "starts_at_login"]
