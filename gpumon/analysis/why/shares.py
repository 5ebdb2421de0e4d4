"""These thresholds say how much of a profile something must take to count."""

TIMES_THAT_RECUR = 3
"""Something seen this often is a habit of the loop. Twice could still be the ends of two epochs."""


class Shares:
    """Each is a share of a profile's time, from 0 to 1."""

    A_TRACE = 0.02
    """This is two of a profile's 100 or so samples, so that one stray stack decides nothing."""
    WORTH_A_MENTION = 0.1
    """A profile of about 100 samples measures a share only to within this much."""
    WORTH_SAYING = 0.2
    """Winning this much back makes a job a quarter faster."""
    MAIN_WHEN_STARVED = 0.3
    """On a starved GPU, a cause this large is the main one, and not a load (heuristic)."""
    MAIN = 0.5
    """A cause that takes half of the time outweighs all others together."""
    NEARLY_ALL = 0.9
    """This is all of the time, less the error of a profile's shares."""


WORTH_SAYING_FACTOR = 1 / (1 - Shares.WORTH_SAYING)
"""This is the smallest speed-up that is reported, derived from the smallest reported share."""
