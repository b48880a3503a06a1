"""What a server says as it starts: where its page is, and who can use it."""

import io
import socket
import sys
from ipaddress import ip_address
from urllib.parse import urlsplit

import psutil

EVERY_ADDRESS = ("0.0.0.0", "::")
VIRTUAL_NETWORKS = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "vethernet")
WHITE_ON_BLACK, USUAL_COLOURS = "\x1b[97;40m", "\x1b[0m"


def invitation(url: str, host: str, share_url: str | None, is_locked: bool) -> str:
    """`share_url` is empty if a public link was asked for in vain."""
    lines = [f"The page is at {url}, and its API at {url}docs."]
    who = "who has the password" if is_locked else "at all, with no password,"
    others = []
    if host in EVERY_ADDRESS:
        others = [f"http://{address}:{urlsplit(url).port}/" for address in network_addresses()]
    if others:
        lines.append(f"On your network, anyone {who} can use the model at {' or '.join(others)}")
    if share_url:
        others = [share_url]
        lines.append(f"On the internet, anyone {who} can use the model at {share_url}")
        lines.append("What they type passes through Gradio's servers.")
    elif share_url is not None:
        lines.append("Gradio gave no public link; check the network, and try again.")
    if others and (sys.stdout.encoding or "").lower().startswith("utf"):
        lines.append(qr_code(others[0]))
    return "\n".join(lines)


def network_addresses() -> list[str]:
    """List this machine's IPv4 addresses on the networks that it is really connected to."""
    states, found = psutil.net_if_stats(), []
    for name, addresses in psutil.net_if_addrs().items():
        if name in states and states[name].isup and not name.lower().startswith(VIRTUAL_NETWORKS):
            found += [
                ip_address(each.address) for each in addresses if each.family == socket.AF_INET
            ]
    return [str(each) for each in found if not (each.is_loopback or each.is_link_local)]


def qr_code(url: str) -> str:
    """Draw it in colours of its own, as a light terminal would show it inverted."""
    import segno  # an Endpoint lacks it

    drawn = io.StringIO()
    segno.make_qr(url).terminal(drawn, compact=True, border=2)
    return "\n".join(
        f"{WHITE_ON_BLACK}{line}{USUAL_COLOURS}" for line in drawn.getvalue().splitlines()
    )
