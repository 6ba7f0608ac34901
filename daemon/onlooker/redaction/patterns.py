"""What a credential or an account's detail looks like, by its own form or by its label."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import re2

SecretKind = Literal["credentials", "account details", "chosen values"]


class SecretMatch(NamedTuple):
    start: int
    end: int
    sort: SecretKind
    is_distinct: bool
    """Whether the value is unlike ordinary text, and so can be removed wherever it occurs."""


_QUOTE = r"""\\*["']"""
_WORD = r"""[^\s\0"'\\*$<{(&,;`][^\s\0"'\\&,;]*"""
_UNQUOTED = r"[\w+/.-]*\d[\w+/.=-]{7}[\w+/.=-]*|[\w+/.-]{7}[\w+/.-]*\d[\w+/.=-]*"
_TOKENS = (
    r"sk-[\w-]{20}[\w-]*|[sr]k_(?:live|test)_\w{16}\w*|gh[oprsu]_\w{20}\w*|github_pat_\w+"
    r"|glpat-[\w-]{16}[\w-]*|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30}[\w-]*|ya29\.[\w.-]+|hf_\w{30}\w*"
    r"|xox[abeprs]-[\w-]+|npm_[A-Za-z0-9]{30}\w*|pypi-Ag[\w-]+|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"
)
_PREFIXES = (
    r"AGE-SECRET-KEY-|ops_eyJ|ABSK|bedrock-api-key-|AKCp|CLOJARS_|dapi|do[opr]_v1_|dp\.[a-z]{2}\."
    r"|dckr_pat_|dt0c01\.|duffel_|EZ[AT]K|FLWSECK|fm[12][ar]?_|fo1_|fio-u-|eyJrIjoi|gl(?:c|sa)_"
    r"|gl(?:agent|cbt|dt|ffct|ft|imt|oas|ptt|rt|soat)-|gsk_|HRKU-|hv[bs]\.|lin_api_|lsv2_|LTAI|ntn_"
    r"|nvapi-|p8e-|pcsk_|pplx-|pscale_|PMAK-|pnu_|pul-|r8_|rdme_|rubygems_|sbp_|SG\.|sgp_|sha256~"
    r"|shippo_|shp(?:at|ca|pa|ss)_|[sr]k_prod_|sntry[su]_|sq0(?:atp|csp)-|tvly-|whsec_|xai-|xapp-"
    r"|xkeysib-|xoxe\.|hooks\.slack\.com/|discord\.com/api/webhooks/"
)
"""How other providers' tokens begin. Names begin so too, so a long run with a digit must follow."""
_RANDOM = r"[\w.+/-]*(?:\d[A-Za-z0-9]{11}|[A-Za-z0-9]{11}\d)[\w.+/=-]*"
_HEADERS = r"authorization|api-key|auth-token|security-token|private-token"
_GIVEN = rf"(?:(?:{_QUOTE})?: ?(?:{_QUOTE})?| ?= ?{_QUOTE})"
_SCHEMES = "bearer|basic|token|key|negotiate|bot"
_VARIABLES = r"APIKEY|_KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS|_PAT|_AUTH"
_LABELS = (
    r"(?:api|access|secret|private)[_-]?key|secret|passw(?:or)?d"
    r"|(?:access|refresh|id|auth|session|bearer|api)[_-]?token"
)
_ACCOUNT = (
    r"(?:account|organi[sz]ation|org|device|user|installation)[_-]?(?:uu)?id"
    r"|e?mail(?:[_-]?address)?|organi[sz]ation[_-]?name|openai-(?:organization|project)"
)
_ARGUMENT = r"""[^\s\0"'\\*$<{(\[&,;`|-][^\s\0"'\\;`|]*"""
_USER = r"[\w.@+-]*:"
_LOGIN = r"(?:-[a-zA-Z]*[uUa]|--(?:proxy-)?user|--auth)"
_LINE_END = r"(?:\r?\n|\\+[rn]|\z)"


def _after(programs: str) -> str:
    """Up to the start of one of their arguments, since each program has its own short flags."""
    return rf"\b(?:{programs})(?:[ \0][^\s\0|;&]+)*?[ \0]"


def _word(lead: str = "") -> str:
    """A shell's word, which a wrapper may have quoted again."""
    single = rf"""(?:'\\*"'\\*")?'{lead}([^'"\0\n*\\][^'\0\n\\]*)"""
    return rf"""(?:{single}|\\*"{lead}([^"'\0\n*$\\][^"\0\n\\]*)|{lead}({_ARGUMENT}))"""


def _option(flag: str, lead: str = "", joint: str = "[ =]") -> str:
    """A flag's value in a script, or as the whole of a program's argument."""
    whole = rf"{lead}([^\0*-][^\0]*)"
    return rf"\0{flag}[=\0]{whole}|{flag}(?:\0{whole}|{joint}{_word(lead)})"


_PASSWORDS = (
    _option(r"--(?:[a-z]+-)*pass(?:w(?:or)?d|phrase)"),
    _option(_after("curl|http|xh") + _LOGIN, _USER, "[ =]?"),
    _option(_after("sshpass|login|mongo[a-z]*") + "-p", joint=" ?"),
    _option(_after("redis-cli") + "-a"),
    _option("-pass(?:in|out)?", "pass:"),
    _after("mysql[a-z]*|mariadb[a-z-]*|7za?") + "-p" + _word(),
    r"--(?:[a-z]+-)*(?:(?:api|access|secret)-?key|secret|token)[= \0]([\w+/.=-]{12}[\w+/.=-]*)",
    rf"(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD)={_word()}",
    r"://[\w.%+~!=-]*:([^\s\0\"'\\/*$][^\s\0\"'\\/]*|[a-zA-Z][^\s\0\"'\\@]*)@",
    r"[?&](?i:pass(?:w(?:or)?d)?|pwd|token|sig|x-amz-signature)=([\w%.~+/=-]+)",
)
"""What stands in these places is a secret, even if it looks like a word."""
_FORMS: tuple[tuple[SecretKind, str], ...] = (
    ("credentials", rf"(?:\b|\\n)({_TOKENS})"),
    ("credentials", rf"(?:\b|\\n)((?:{_PREFIXES}){_RANDOM})"),
    ("credentials", r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\+n)*([\w+/=:,\s\\]+)"),
    ("credentials", rf"(?i:(?:{_HEADERS}){_GIVEN}(?:(?:{_SCHEMES}) )?)({_WORD})"),
    ("credentials", r"(?i:cookie: )([\w.-]+=[^\r\n\0\"'\\]+)"),
    ("credentials", rf"(?:{_VARIABLES})=(?:{_QUOTE})?({_WORD})"),
    ("credentials", rf"(?i:{_LABELS}|\"token|\"auth)(?:{_QUOTE})? ?[:=] ?{_QUOTE}({_WORD})"),
    ("credentials", rf"(?i:{_LABELS}|[?&]key) ?[:=] ?({_UNQUOTED})"),
    ("credentials", rf"--(?:[a-z]+-)*(?:{_LABELS}|token)[= \0]({_UNQUOTED})"),
    ("credentials", rf"(?i:{_LABELS}|\btoken): ([\w+/=.!@#%^-]{{12}}[\w+/=.!@#%^-]*){_LINE_END}"),
    ("credentials", rf"\bpassword[ \t]+({_UNQUOTED})"),
    *(("credentials", form) for form in _PASSWORDS),
    ("credentials", r"(?:CLIENT_RANDOM|_TRAFFIC_SECRET(?:_\d)?) [0-9a-f]+ ([0-9a-f]+)"),
    # Gzip under base64 is not searched, so it goes whatever it holds.
    ("credentials", r"(H4sI(?:[A-Za-z0-9+/]|\r?\n|\\+n){20}(?:[A-Za-z0-9+/]|\r?\n|\\+n)*)"),
    ("account details", rf"(?i:{_ACCOUNT}){_QUOTE}: ?{_QUOTE}({_WORD})"),
    ("account details", rf"(?i:-organization-id|-account-id|openai-(?:org\w+|project)): ({_WORD})"),
    ("account details", r"(?i:email)(?: address is | ?[:=] ?)([\w.+-]+@[\w.-]*\w)"),
)  # fmt: skip
_SECRET_NAME = re2.compile(
    rb"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|PAT|COOKIE)"
    rb"(?:_|$)|_PWD$"
)
_HARMLESS_NAME = re2.compile(rb"(?i)^GIT_CONFIG_|_(?:FILE|PATH|DIR|SOCK|URL|HELPER|TYPE|MODE)$")
_CODE = re2.compile(rb"[A-Za-z_]+\d?(?:\.[A-Za-z_]+\d?)+")
"""Such as `config.apiKey`, in a program that handles secrets and holds none."""
_PATH = re2.compile(rb"~?(?:/[a-z0-9_.-]+)+")
SHORTEST = 8
"""A shorter value is removed only beside its label, since it could be anything elsewhere."""


def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 64 << 20
    return re2.compile(pattern.encode(), options)


_EACH = [(sort, compiled(form)) for sort, form in _FORMS]
_ANY = re2.Set.SearchSet(_EACH[0][1].options)
for _, _form in _FORMS:
    _ANY.Add(_form.encode())
_ANY.Compile()


def matches(data: bytes) -> Iterator[SecretMatch]:
    for index in _ANY.Match(data) or ():
        sort, pattern = _EACH[index]
        is_certain = _FORMS[index][1] in _PASSWORDS
        for match in pattern.finditer(data):
            group = next(n for n, found in enumerate(match.groups(), 1) if found is not None)
            if (value := match[group]).lower() in _SCHEMES.encode().split(b"|"):
                continue  # what follows is a placeholder
            has_digit = any(digit in value for digit in b"0123456789")
            if _CODE.fullmatch(value) and not (is_certain and (has_digit or value.istitle())):
                continue
            is_word = value.replace(b"_", b"").isalpha() and (value.islower() or value.isupper())
            is_long = len(value) >= (20 if is_word else SHORTEST if is_certain else 16)
            is_odd = is_long or has_digit or b"@" in value
            is_distinct = len(value) >= SHORTEST and is_odd and not _PATH.fullmatch(value)
            yield SecretMatch(match.start(group), match.end(group), sort, is_distinct)


def in_environment(block: bytes) -> Iterator[bytes]:
    """The values of the variables that are named as credentials are."""
    for entry in set(block.split(b"\0")[1:-1]):
        name, _, value = entry.partition(b"=")
        named = len(value) >= SHORTEST and name.replace(b"_", b"").isalnum()
        if named and _names_a_secret(name) and not _PATH.fullmatch(value):
            yield value


@lru_cache(1024)
def _names_a_secret(name: bytes) -> bool:
    return bool(_SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name))
