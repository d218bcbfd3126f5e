"""Print `true` if PayPal's SDK accepts the signature on stdin, else `false`.

The certificate comes with the request, so that nothing is fetched.
"""

import contextlib
import json
import sys
from typing import Any

from OpenSSL import crypto
from paypalrestsdk import WebhookEvent


def accepts(request: dict[str, Any]) -> bool:
    headers = request["headers"]
    certificate = crypto.load_certificate(crypto.FILETYPE_PEM, request["certificate"])
    with contextlib.redirect_stdout(sys.stderr):
        return WebhookEvent._verify_signature(
            headers["paypal-transmission-id"],
            headers["paypal-transmission-time"],
            request["webhookId"],
            request["body"],
            certificate,
            headers["paypal-transmission-sig"],
            "sha256",
        )


print(json.dumps(accepts(json.load(sys.stdin))))
