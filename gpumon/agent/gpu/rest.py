"""This module decides when to close NVML, so that a laptop's card can switch itself off."""

from typing import Optional

from gpumon.agent.system.interface import System

_LINGER_S = 15.0
"""NVML stays open this long after its last use, so that a short pause restarts no reader."""
_BUS_CHECK_EVERY_S = 30.0
"""A card's power state matters only for long rests, so it is read seldom."""
_PEEK_EVERY_S = 120.0
"""This is several times `_LINGER_S`, so that the peeks themselves never keep a card awake."""


class RestPolicy:
    def __init__(self, system: System) -> None:
        self._system = system
        self._needed_at: Optional[float] = None
        self._next_check = 0.0
        self._resting = False

    def should_rest(self, now: float, needed: bool) -> bool:
        """Return whether to close NVML, which is `needed` for a busy job or an open window."""
        if needed:
            self._needed_at, self._resting, self._next_check = now, False, now + _LINGER_S
        elif now >= self._next_check:
            self._check_cards(now)
        return self._resting

    def _check_cards(self, now: float) -> None:
        cards = self._system.cards() or []
        self._next_check = now + _BUS_CHECK_EVERY_S
        if self._system.hides_a_card_that_can_sleep():
            self._resting = True  # There is no telling when a look would be free.
            return
        self._resting = any(card.can_sleep for card in cards)
        # While something else keeps the card awake, a look is free, and may find a job that uses
        # no known framework. Only a brief one: otherwise we would become that something.
        peek_is_due = self._needed_at is None or now - self._needed_at >= _PEEK_EVERY_S
        if self._resting and peek_is_due and all(card.awake for card in cards):
            self.should_rest(now, needed=True)
