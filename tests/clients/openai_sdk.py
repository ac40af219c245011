"""The OpenAI Python SDK against Terret and the stand-in agent, with its strict validation on."""

import os
import unittest

import openai
import pydantic

client = openai.OpenAI(
    base_url=os.environ["TERRET_URL"] + "/v1",
    api_key=os.environ["TERRET_KEY"],
    _strict_response_validation=True,
)


class Tasks(unittest.TestCase):
    def test_create_continue_read_and_delete(self):
        first = client.responses.create(input="alpha [[say:Hello]]", model="first")
        self.assertEqual((first.status, first.output_text), ("completed", "Hello"))
        second = client.responses.create(input="[[recall]]", previous_response_id=first.id)
        self.assertIn("alpha", second.output_text)
        self.assertEqual(client.responses.retrieve(first.id), first)
        self.assertEqual([item.role for item in client.responses.input_items.list(first.id)], ["user"])
        client.responses.delete(first.id)
        with self.assertRaises(openai.NotFoundError):
            client.responses.retrieve(first.id)

    def test_the_stream_helper_assembles_text_around_a_tool_call_and_a_long_silence(self):
        script = "[[think:Hm.]][[say:Before it. ]][[sh:sleep 2.5]][[say:After it.]]"
        with client.responses.stream(input=script, model="first") as stream:
            snapshots = [event.snapshot for event in stream if event.type == "response.output_text.delta"]
            self.assertEqual(stream.get_final_response().output_text, "Before it. After it.")
        self.assertEqual(snapshots, ["Before ", "Before it. ", "After ", "After it."])

    def test_a_history_that_the_client_keeps(self):
        history = [{"role": "user", "content": "alpha [[think:Hm.]][[sh:true]][[say:Hello]]"}]
        history += client.responses.create(input=history).output
        response = client.responses.create(input=history + [{"role": "user", "content": "[[recall]]"}])
        self.assertRegex(response.output_text, '(?s)alpha.*"Hello"')

    def test_both_ways_to_resume(self):
        events = list(client.responses.create(input="[[stream:5:0]]", stream=True, background=True))
        id = events[0].response.id
        self.assertEqual(list(client.responses.retrieve(id, stream=True, starting_after=4)), events[5:])
        with client.responses.stream(response_id=id, starting_after=4) as stream:
            self.assertEqual([event.sequence_number for event in stream], list(range(5, len(events))))

    def test_background_and_cancel(self):
        response = client.responses.create(input="[[wait]]", background=True)
        self.assertEqual(response.status, "in_progress")
        client.responses.cancel(response.id)
        last = list(client.responses.retrieve(response.id, stream=True))[-1]
        self.assertEqual(last.response.status, "cancelled")

    def test_models(self):
        self.assertEqual([model.id for model in client.models.list()][:2], ["first", "second"])
        self.assertEqual(client.models.retrieve("second").id, "second")


class Files(unittest.TestCase):
    def test_upload_list_read_and_delete(self):
        content = bytes(range(256))
        uploads = [client.files.create(file=(name, content), purpose="assistants") for name in ["a.bin", "é.bin"]]
        self.assertEqual([(file.filename, file.bytes) for file in uploads], [("a.bin", 256), ("é.bin", 256)])
        self.assertEqual(list(client.files.list(purpose="assistants", order="asc", limit=1)), uploads)
        self.assertEqual(client.files.retrieve(uploads[0].id), uploads[0])
        self.assertEqual(client.files.content(uploads[0].id).read(), content)
        self.assertTrue(client.files.delete(uploads[0].id).deleted)
        with self.assertRaises(openai.NotFoundError):
            client.files.retrieve(uploads[0].id)

    def test_an_upload_goes_in_and_a_cited_artifact_comes_out(self):
        upload = client.files.create(file=("in.txt", b"quiet"), purpose="user_data")
        content = [
            {"type": "input_text", "text": "[[sh:tr a-z A-Z < in.txt > out.txt]][[say:Done.]]"},
            {"type": "input_file", "file_id": upload.id},
        ]
        response = client.responses.create(input=[{"role": "user", "content": content}])
        [citation] = response.output[-1].content[0].annotations
        self.assertEqual(citation.filename, "out.txt")
        download = client.containers.files.content.retrieve(citation.file_id, container_id=citation.container_id)
        self.assertEqual(download.read(), b"QUIET")


class Review(pydantic.BaseModel):
    approved: bool
    score: int


class Typed(unittest.TestCase):
    def test_parse_gives_the_object_whatever_the_agent_said_before(self):
        prompt = '[[say:Reading.]][[sh:true]][[say:{"approved": true, "score": 7}]]'
        self.assertEqual(client.responses.parse(input=prompt, text_format=Review).output_parsed, Review(approved=True, score=7))
        with client.responses.stream(input=prompt, model="first", text_format=Review) as stream:
            self.assertEqual(stream.get_final_response().output_parsed.score, 7)

    def test_a_stream_with_items_that_the_sdk_does_not_know_is_assembled(self):
        prompt = '[[mcp:ask_user:{"kind": "confirm", "prompt": "Sure?"}]]'
        lenient = openai.OpenAI(base_url=client.base_url, api_key=client.api_key)
        with lenient.responses.stream(input=prompt, model="first") as stream:
            last = list(stream)[-1]
        self.assertEqual((last.type, last.response.output_text), ("response.incomplete", "Sure?"))


class Retries(unittest.TestCase):
    def test_a_request_that_timed_out_is_joined_again_under_its_key(self):
        headers = {"Idempotency-Key": "one-key"}
        hasty = client.with_options(timeout=0.5, max_retries=1)
        with self.assertRaises(openai.APITimeoutError):
            hasty.responses.create(input="once [[wait]]", extra_headers=headers)
        response = client.responses.create(input="once [[wait]]", background=True, extra_headers=headers)
        sessions = client.get("/sessions?q=once", cast_to=object)["sessions"]
        self.assertEqual([session["id"] for session in sessions], [response.metadata["session_id"]])
        client.responses.cancel(response.id)


unittest.main()
