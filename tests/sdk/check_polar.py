"""Print `true` if Polar's SDK accepts the fixture on stdin, else `false`.

Polar's npm SDK knows only one of the two key derivations; this one knows both.
"""

import json
import sys
from typing import Any
from unittest.mock import patch

from polar.v2026_10.webhooks import PolarWebhookVerificationError, validate_event


def accepts(fixture: dict[str, Any]) -> bool:
    """Verify and parse the fixture at the time it was signed."""
    with patch("time.time", return_value=fixture["now"]):
        try:
            validate_event(fixture["body"], fixture["headers"], fixture["secret"])
        except PolarWebhookVerificationError:
            return False
    return True


if __name__ == "__main__":
    print(json.dumps(accepts(json.load(sys.stdin.buffer))))
