"""`shears serve` on the tiny model and a free port of loopback."""

import http.client
import json
import re
import socket

from tiny_program import ProgramTest, wait_until

CHAT = "/v1/chat/completions"
TEXT = "/v1/completions"


def turn(role, content):
    return {"role": role, "content": content}


def asking(text, **fields):
    """The tiny model's replies are noise, which any change of its input changes."""
    messages = [turn("user", text)] if isinstance(text, str) else text
    return {"messages": messages, "max_tokens": 24, "seed": 1, "ignore_eos": True} | fields


def text_in(response):
    choice = response["choices"][0]
    return choice["message"]["content"] if "message" in choice else choice["text"]


def cached_in(response):
    return response["usage"]["prompt_tokens_details"]["cached_tokens"]


def wire(path, body, head=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def response_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status, response.read()


class Server:
    def __init__(self, process):
        self.process = process
        said = ""
        while not (found := re.search(r"listening on (http://127\.0\.0\.1:(\d+))", said)):
            line = process.stderr.readline().decode()
            assert line, said
            said += line
        self.url, self.port = found[1], int(found[2])

    def open(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(data)
        return connection

    def client(self, test):
        """It keeps its connection."""
        client = http.client.HTTPConnection("127.0.0.1", self.port)
        test.addCleanup(client.close)
        return client

    def get(self, path, head=""):
        return response_on(self.open(f"GET {path} HTTP/1.1\r\n{head}\r\n".encode()))

    def post(self, body, path=CHAT, head=""):
        return response_on(self.open(wire(path, body, head)))

    def complete(self, body, path=CHAT):
        status, answer = self.post(body, path)
        assert status == 200, answer
        return json.loads(answer)

    def stream(self, body, path=CHAT):
        status, answer = self.post(body | {"stream": True}, path)
        *events, done, nothing = answer.decode().split("\n\n")
        assert (status, done, nothing) == (200, "data: [DONE]", ""), answer
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def metric(self, name):
        text = self.get("/metrics")[1].decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])

    def wait_for(self, name, value):
        wait_until(lambda: self.metric(name) == value)


class ServerTest(ProgramTest):
    def serve(self, *flags, **options):
        return Server(self.start("serve", "--port", 0, *flags, **options))

    def check_error(self, response, status, code, param=None):
        error = json.loads(response[1])["error"]
        self.assertEqual((response[0], error["code"], error["param"]), (status, code, param), error)
        self.assertTrue(error["type"].endswith("_error"))
        return error["message"]
