"""What a server says as it starts: where its page is, and who can use it."""

import io
import socket
import sys
from ipaddress import ip_address
from urllib.parse import urlsplit

import psutil

EVERY_ADDRESS = ("0.0.0.0", "::")
VIRTUAL_NETWORKS = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "vethernet")
WHITE_ON_BLACK = "\x1b[97;40m"
RESET_COLOURS = "\x1b[0m"


def invitation(url: str, host: str, share_url: str | None, is_locked: bool) -> str:
    """Return the lines that say where the page is, and who can use it.

    `share_url` is None if no public link was asked for, and empty if Gradio gave none.
    """
    lines = [f"The page is at {url}, and its API at {url}docs."]
    who = "who has the password" if is_locked else "at all, with no password,"
    network_urls = []
    if host in EVERY_ADDRESS:
        port = urlsplit(url).port
        network_urls = [f"http://{address}:{port}/" for address in network_addresses()]
    if network_urls:
        lines.append(
            f"On your network, anyone {who} can use the model at {' or '.join(network_urls)}"
        )
    if share_url:
        lines.append(f"On the internet, anyone {who} can use the model at {share_url}")
        lines.append("What they type passes through Gradio's servers.")
    elif share_url == "":
        lines.append("Gradio gave no public link; check the network, and try again.")
    if (share_url or network_urls) and _can_print_unicode():
        lines.append(qr_code(share_url or network_urls[0]))  # the public link works from anywhere
    return "\n".join(lines)


def _can_print_unicode() -> bool:
    return (sys.stdout.encoding or "").lower().startswith("utf")


def network_addresses() -> list[str]:
    """List this machine's IPv4 addresses, except loopback, link-local and virtual networks'."""
    stats = psutil.net_if_stats()
    ips = []
    for interface, addresses in psutil.net_if_addrs().items():
        is_up = interface in stats and stats[interface].isup
        if not is_up or interface.lower().startswith(VIRTUAL_NETWORKS):
            continue
        for address in addresses:
            if address.family == socket.AF_INET:
                ips.append(ip_address(address.address))
    return [str(ip) for ip in ips if not (ip.is_loopback or ip.is_link_local)]


def qr_code(url: str) -> str:
    """Draw a URL as a QR code. The colours are fixed, as a light terminal would invert the code."""
    # Imported late, because our bundle for Hugging Face Inference Endpoints does not install it.
    import segno

    drawing = io.StringIO()
    segno.make_qr(url).terminal(drawing, compact=True, border=2)
    return "\n".join(
        f"{WHITE_ON_BLACK}{line}{RESET_COLOURS}" for line in drawing.getvalue().splitlines()
    )
