"""This process reads one message from its standard input, and sends it through Apprise."""

import contextlib
import json
import logging
import os
import re
import smtplib
import sqlite3
import sys
import time
import traceback
from collections.abc import Iterator
from itertools import chain

from gpumon.atomic_files import make_private_folder
from gpumon.model.services import NO_PASSWORDS_AT_MICROSOFT, UNANSWERED, NextStep, SendFailure
from gpumon.monitor.alerts.queue import MessageQueue, queue_path
from gpumon.monitor.folders import data_folder

_CONNECT_TIMEOUT_S, _ANSWER_TIMEOUT_S = 10, 30
"""Apprise's own 4 s is too short for a slow service (heuristic)."""
_UNREACHED = SendFailure("it could not be reached", NextStep.RETRY)
_BUSY = SendFailure("it is busy or out of order", NextStep.RETRY)
_REFUSED = SendFailure("it refused the message")
_STATUS = r"(?:error=|Telegram user: \()"
_FAILURES_BY_LOG_TEXT = {
    # Telegram answers 404 to a token of the wrong shape.
    rf"{_STATUS}(?:401|403)|Telegram user: \(404|[Aa]uthenticat": SendFailure(
        "it refused the token or password"
    ),
    rf"{_STATUS}(?:404|410)": SendFailure("it does not know that address"),
    rf"{_STATUS}(?:504|524)": UNANSWERED,  # A gateway has passed the message on.
    rf"{_STATUS}(?:408|429|5\d\d)": _BUSY,
    rf"{_STATUS}4\d\d": _REFUSED,
    r"error=[23]\d\d": SendFailure(
        "its answer was unusual, so the message may have arrived", NextStep.UNSURE
    ),
    r"error occurred detecting the Telegram": _UNREACHED,
    r"detect a Telegram user|not? Telegram chat_ids": SendFailure(
        "the bot has had no message from you yet"
    ),
    r"Connection|Socket|[Tt]ime(?:d )?out": _UNREACHED,
}
"""Apprise's own words can hold a token, so they are matched here and never passed on."""
_PERSONAL_OUTLOOK = "smtp-mail.outlook.com"


class _AppriseLog(logging.Handler):
    """This handler keeps Apprise's warnings, and the exceptions that Apprise swallows."""

    def __init__(self) -> None:
        super().__init__()
        self.has_reached_someone = False
        self.lines: list[str] = []
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.lines.append(record.getMessage())
        elif record.levelno == logging.INFO and record.getMessage().startswith("Sent "):
            self.has_reached_someone = True
        error = sys.exception()
        if error:
            self.errors.append(error)


def send(url: str, title: str, body: str, kind: str) -> SendFailure | None:
    import apprise

    log, logger = _AppriseLog(), logging.getLogger("apprise")
    logger.handlers, logger.propagate = [log], False
    logger.setLevel(logging.DEBUG)  # Apprise logs some errors only at this level.
    # Telegram tells a bot who its owner is only for a day, so Apprise has to remember that.
    has_storage = url.startswith("tgram")
    if has_storage:
        make_private_folder(data_folder())
    asset = apprise.AppriseAsset(
        app_id="gpumon",
        app_desc="gpumon",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        image_path_mask="",
        storage_path=str(data_folder() / "apprise") if has_storage else None,
    )
    services, service = apprise.Apprise(asset=asset), apprise.Apprise.instantiate(url, asset=asset)
    if service is None or not services.add(service):
        return SendFailure("its address is not one that Apprise understands")
    if getattr(service, "smtp_host", None) == _PERSONAL_OUTLOOK:
        return SendFailure(NO_PASSWORDS_AT_MICROSOFT)
    # For an e-mail, Apprise uses the connection's timeout for the whole exchange.
    connect_s = _ANSWER_TIMEOUT_S if hasattr(service, "smtp_host") else _CONNECT_TIMEOUT_S
    service.socket_connect_timeout = max(service.socket_connect_timeout, connect_s)
    service.socket_read_timeout = max(service.socket_read_timeout, _ANSWER_TIMEOUT_S)
    if services.notify(body, title, kind, apprise.NotifyFormat.TEXT):
        return None
    if log.has_reached_someone:  # Another try would go to them as well.
        return SendFailure("it reached only some of its recipients", NextStep.UNSURE)
    said = " ".join(log.lines)
    meant = filter(None, map(_meaning_of, log.errors))
    logged = (each for pattern, each in _FAILURES_BY_LOG_TEXT.items() if re.search(pattern, said))
    return next(chain(meant, logged), SendFailure("it did not take the message", NextStep.RETRY))


def _meaning_of(error: BaseException) -> SendFailure | None:
    """Return what an error says about the message, if it says more than Apprise's words do."""
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return SendFailure("it refused the password", NextStep.PAUSE)
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return SendFailure("the server allows no encrypted sign-in with a password")
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return _BUSY if all(code < 500 for code, _ in error.recipients.values()) else _REFUSED
    if isinstance(error, smtplib.SMTPResponseException):
        return _BUSY if error.smtp_code < 500 else _REFUSED
    functions = set(_functions_in(error))
    if "detect_bot_owner" in functions:  # This precedes the sending.
        return _UNREACHED
    # In these functions, http.client and smtplib await the answer to a message that has gone out.
    return UNANSWERED if functions & {"getresponse", "iter_content", "data"} else None


def _functions_in(error: BaseException | None) -> Iterator[str]:
    while error is not None:
        yield from (frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__))
        error = error.__context__


def main() -> None:
    os.umask(0o077)  # This keeps Apprise's own files private.
    request = json.loads(sys.stdin.buffer.read())
    to_retry = request.pop("to_retry", None)
    failure = send(**request)
    if to_retry and failure and failure.next_step is NextStep.RETRY:
        message_id, failures, wait_s = to_retry
        with contextlib.suppress(OSError, sqlite3.Error):
            MessageQueue(queue_path()).put_back(message_id, failures, time.time() + wait_s)
    print(f"\n{json.dumps(failure)}")
