"""This module lists the common ways to reach a user, and turns their input into Apprise URLs."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Callable, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from gpumon.model.errors import UserError

NO_PASSWORDS_AT_MICROSOFT = "Outlook and Hotmail let no other program sign in with a password"
_AT_MICROSOFT = r"(outlook|hotmail|live|msn)\.(com?\.)?\w+"
_MAIL_SERVERS = {
    r"(gmail|googlemail)\.com": "smtp.gmail.com",
    r"(yahoo\.(com?\.)?(?!jp)\w+|ymail\.com|rocketmail\.com)": "smtp.mail.yahoo.com",
    r"(icloud|me|mac)\.com": "smtp.mail.me.com",
    r"aol\.com": "smtp.aol.com",
    # Apprise knows the servers of these domains.
    r"gmx\.(com|net|de|at|ch|fr)|yandex\.(com|ru)|fastmail\.(com|fm)|zoho(mail)?\.com": "",
    r"(163|qq|foxmail)\.com|comcast\.net": "",
}


class Message(NamedTuple):
    title: str
    body: str
    kind: str = "info"
    """The kind is "info", "success", "warning" or "failure"."""
    subject: str = ""
    """Any two gpumons give the same event the same subject. With none, a message is never a copy.
    """
    job_started: float = 0.0
    same_within_s: float = 0.0
    """Another gpumon's message on the same subject counts as a copy for this long."""


class NextStep(str, Enum):
    """The next step says what to do about a message that was not confirmed."""

    RETRY = "retry"
    GIVE_UP = "give up"
    UNSURE = "unsure"
    """The message may have arrived, so another try could make a copy."""
    PAUSE = "pause"
    """Further messages wait too, as more tries could lock the account."""


class SendFailure(NamedTuple):
    reason: str
    next_step: NextStep = NextStep.GIVE_UP

    @property
    def in_words(self) -> str:
        outcome = "Not confirmed" if self.next_step is NextStep.UNSURE else "Not sent"
        return f"{outcome}: {self.reason}."


UNANSWERED = SendFailure("it gave no answer, so the message may have arrived", NextStep.UNSURE)


class Field(NamedTuple):
    label: str
    example: str = ""
    is_secret: bool = False
    is_optional: bool = False


class Service(NamedTuple):
    name: str
    how: str
    fields: tuple[Field, ...]
    to_url: Callable[..., str]

    def url_from(self, typed: Sequence[str]) -> str:
        """Return the URL for the user's input, or raise a UserError that never quotes the input."""
        values = [text.strip() for text in typed]
        for field, value in zip(self.fields, values):
            if not (value or field.is_optional):
                raise UserError(f"Fill in “{field.label}” first.")
        return self.to_url(*values)


def _matched(pattern: str, text: str, complaint: str) -> "re.Match[str]":
    found = re.fullmatch(pattern, text, re.ASCII)
    if found is None:
        raise UserError(complaint)
    return found


def _ntfy(topic: str) -> str:
    complaint = "A topic has up to 64 letters, digits, hyphens and underscores."
    return "ntfy://" + _matched(r"(?:(?:https://)?ntfy\.sh/)?([\w-]{1,64})", topic, complaint)[1]


def _slack(address: str) -> str:
    complaint = "Slack's webhook address begins with https://hooks.slack.com/services/."
    return _matched(r"https://hooks\.slack\.com/\w+/[\w/]+", address, complaint)[0]


def _discord(address: str) -> str:
    complaint = "Discord's webhook address begins with https://discord.com/api/webhooks/."
    pattern = r"https://(?:\w+\.)?discord(?:app)?\.com/api/webhooks/(\d+/[\w-]+)/?"
    return "discord://" + _matched(pattern, address, complaint)[1]


def _telegram(token: str) -> str:
    complaint = "A bot's token is a number, a colon, and a long string of letters."
    return "tgram://" + _matched(r"(?:bot)?(\d+:[\w-]+)", token, complaint)[1] + "/"


def _mail_server_of(domain: str) -> str:
    """Return a known domain's mail server. A guess could send the password to a stranger."""
    for pattern, server in _MAIL_SERVERS.items():
        if re.fullmatch(pattern, domain.lower()):
            return server
    raise UserError(
        "Fill in “Mail server”, as gpumon does not know the one for that address. Your provider's "
        "help pages call it the SMTP or outgoing server."
    )


def _email(address: str, password: str, server: str) -> str:
    domain = _matched(r"[^@\s]+@([\w.-]+)", address, "That is not an e-mail address.")[1]
    if re.fullmatch(_AT_MICROSOFT, domain.lower()):
        raise UserError(f"{NO_PASSWORDS_AT_MICROSOFT}. Use another address, or your phone.")
    server = server or _mail_server_of(domain)
    complaint = "The mail server is a name such as smtp.example.org, with a port if it needs one."
    parts = _matched(r"(?:([\w.-]+)(:\d{1,5})?)?", server, complaint)
    options = {"user": address, "pass": password, "from": address, "to": address}
    if server:
        options["smtp"] = parts[1]
    if parts[2] == ":465":
        options["mode"] = "ssl"
    return f"mailtos://{domain}{parts[2] or ''}?{urlencode(options, quote_via=quote)}"


def _webhook(address: str) -> str:
    _matched(r"https?://[^\s/?#\[\]]+\S*", address, "A webhook's address begins with https://.")
    parts = urlsplit(address)
    # Apprise takes a plain parameter as an option of its own.
    query = urlencode([(f"-{name}", value) for name, value in parse_qsl(parts.query)])
    scheme = "jsons" if parts.scheme == "https" else "json"
    url = f"{scheme}://{parts.netloc}{parts.path}"
    return f"{url}?{query}" if query else url


def _any(url: str) -> str:
    return _matched(r"[\w+]+://\S*", url, "An Apprise URL looks like service://details.")[0]


PHONE = Service(
    "A phone (ntfy)",
    "Install the free ntfy app on your phone, tap +, and subscribe to this topic. It needs no "
    "account. Whoever knows the topic can read its messages, so keep it to yourself.",
    (Field("Topic"),),
    _ntfy,
)
SERVICES = (
    PHONE,
    Service(
        "Slack",
        "At api.slack.com/apps, create an app, turn on Incoming Webhooks, and add one for a "
        "channel. Paste its address here.",
        (Field("Webhook address", "https://hooks.slack.com/services/…", is_secret=True),),
        _slack,
    ),
    Service(
        "Discord",
        "In a channel's settings, choose Integrations, Webhooks, New Webhook, and Copy Webhook "
        "URL. Paste it here.",
        (Field("Webhook address", "https://discord.com/api/webhooks/…", is_secret=True),),
        _discord,
    ),
    Service(
        "Telegram",
        "Send /newbot to @BotFather, and paste the token that it gives you here. Then send your "
        "new bot any message, so that it knows who you are, and press “Send a test”.",
        (Field("Bot's token", "123456789:…", is_secret=True),),
        _telegram,
    ),
    Service(
        "E-mail",
        "gpumon writes to you from your own address. Gmail, Yahoo and iCloud want an app password, "
        "which you make in the account's security settings. Outlook and Hotmail cannot be used.",
        (
            Field("Address", "you@example.org"),
            Field("App password", is_secret=True),
            Field("Mail server", "Leave empty for Gmail, Yahoo and iCloud", is_optional=True),
        ),
        _email,
    ),
    Service(
        "A webhook",
        "gpumon posts JSON with a title, a message and a type to this address.",
        (Field("Address", "https://…"),),
        _webhook,
    ),
    Service(
        "Another service",
        "Apprise knows over 100 services. Its manual gives the URL for each.",
        (Field("Apprise URL", "service://…", is_secret=True),),
        _any,
    ),
)
_NAMES = {
    r"ntfys?:": "your phone (ntfy)",
    r"slack:|https://hooks\.slack": "Slack",
    r"discord:|https://discord": "Discord",
    r"tgram:": "Telegram",
    r"mailtos?:": "your e-mail",
    r"(?:json|form|xml)s?:": "your webhook",
}


def service_name(url: str) -> str:
    """Name a service from its URL's scheme alone, as any other part may be a token."""
    known = next((name for start, name in _NAMES.items() if re.match(start, url)), None)
    scheme = re.match(r"([a-z0-9]{1,15})://", url)
    return known or (f"the service {scheme[1]}" if scheme else "a service")
