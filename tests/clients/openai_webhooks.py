"""The OpenAI Python SDK's webhook verifier, on what Terret sends."""

import http.server
import os
import queue
import threading
import unittest

import openai
from openai.types.webhooks import ResponseCompletedWebhookEvent, ResponseFailedWebhookEvent

client = openai.OpenAI(base_url=os.environ["TERRET_URL"] + "/v1", api_key=os.environ["TERRET_KEY"])
received = queue.Queue()


class Endpoint(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        received.put((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()


class Webhooks(unittest.TestCase):
    def test_events_are_verified_and_parsed(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), Endpoint)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        secret = client.post("/webhooks", body={"url": url}, cast_to=object)["secret"]
        other = client.post("/webhooks", body={"url": url, "enabled": False}, cast_to=object)["secret"]

        for prompt, kind in [("x", ResponseCompletedWebhookEvent), ("[[fail:no]]", ResponseFailedWebhookEvent)]:
            task = client.responses.create(input=prompt, model="first", background=True)
            body, headers = received.get()
            event = client.webhooks.unwrap(body, headers, secret=secret)
            self.assertIsInstance(event, kind)
            kind.model_validate_json(body, strict=True)
            self.assertEqual((event.id, event.data.id), (headers["webhook-id"], task.id))
            self.assertEqual("response." + client.responses.retrieve(event.data.id).status, event.type)

            for payload, key in [(body + b" ", secret), (body, other)]:
                with self.assertRaises(openai.InvalidWebhookSignatureError):
                    client.webhooks.unwrap(payload, headers, secret=key)


unittest.main()
