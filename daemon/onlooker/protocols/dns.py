"""DNS replies, which say what name an address was looked up under."""

import dns.exception
import dns.message
import dns.rdatatype

_ADDRESSES = (dns.rdatatype.A, dns.rdatatype.AAAA)


def names_in(reply: bytes) -> dict[str, str]:
    """For each address in a reply, the name that was asked for. Empty if it is malformed."""
    try:
        message = dns.message.from_wire(reply, ignore_trailing=True)
    except (dns.exception.DNSException, ValueError):
        return {}
    if not message.question:
        return {}
    name = message.question[0].name.to_text(omit_final_dot=True).lower()
    answers = (answer for answer in message.answer if answer.rdtype in _ADDRESSES)
    return {record.to_text(): name for answer in answers for record in answer}


def question_in(query: bytes) -> str | None:
    """The name that is asked for. None if this is not a query."""
    try:
        message = dns.message.from_wire(query)
    except (dns.exception.DNSException, ValueError):
        return None
    if len(message.question) != 1 or message.answer or message.additional:
        return None
    return message.question[0].name.to_text(omit_final_dot=True).lower()


def names_in_stream(data: bytes) -> tuple[dict[str, str], bytes]:
    """Over TCP, where each reply has its length before it. Also returns what is left over."""
    names, at = {}, 0
    while len(data) >= (end := at + 2 + int.from_bytes(data[at : at + 2], "big")):
        names.update(names_in(data[at + 2 : end]))
        at = end
    return names, data[at:]
