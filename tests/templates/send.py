"""Posts one event twice, signed by the official Standard Webhooks library."""

import json
import sys
from datetime import UTC, datetime
from urllib.request import ProxyHandler, Request, build_opener

from standardwebhooks import Webhook


def main(url: str, secret: str) -> None:
    now = datetime.now(UTC)
    data = {
        "job_id": "job",
        "file_id": "file",
        "template_id": "template",
        "template_version": 1,
        "filename": "résumé.pdf",
        "content_type": "application/pdf",
        "size": 1,
        "tags": [],
    }
    event = {"id": "evt_official", "type": "render.succeeded", "data": data}
    body = json.dumps({**event, "created_at": now.isoformat()}, ensure_ascii=False)
    headers = {
        "webhook-id": "evt_official",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("evt_official", now, body),
    }
    direct = build_opener(ProxyHandler({}))
    for _ in range(2):
        print(direct.open(Request(url, body.encode(), headers), timeout=30).status)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
