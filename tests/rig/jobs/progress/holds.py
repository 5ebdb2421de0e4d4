"""A job holds still with this, and says what a reading of it must now find."""

import json
import sys


def hold(case, **truth):
    print("@hold", json.dumps([case, truth]), flush=True)
    sys.stdin.readline()
