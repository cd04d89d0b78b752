"""How the server bounds its clients, and outlasts them."""

import json
import os
import random
import re
import select
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from server import CHAT, TEXT, ServerTest, asking, response_on, text_in, turn, wire
from tiny_program import text_of, wait_until

BUSY = "shears_conversations_busy"
QUEUED = "shears_requests_queued"
LARGE_BODIES = ["--max-body", "16M"]
LONG_PROMPT = wire(CHAT, asking("#" * 15_000_000))  # It takes minutes to read.


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def readable(connections):
    return select.select(connections, [], [], 0)[0]


class BoundsTest(ServerTest):
    def test_paths_and_methods(self):
        server = self.serve()
        self.assertEqual(server.get("/health"), (200, b'{"status":"ok"}'))
        [model] = json.loads(server.get("/v1/models")[1])["data"]
        self.assertEqual(model["id"], "tiny.gguf")
        self.check_error(server.get("/v1/embeddings"), 404, "not_found")
        self.check_error(server.get(CHAT), 405, "method_not_allowed")
        self.check_error(server.post({}, "/health"), 405, "method_not_allowed")
        self.assertEqual(server.metric('shears_responses_total{status="405"}'), 2)

    def test_a_key_guards_all_but_health(self):
        by_variable = self.serve(env=os.environ | {"SHEARS_API_KEY": "sesame"})
        for server in self.serve("--api-key", "sesame"), by_variable:
            for given in "", "Bearer sesam", "Bearer sesame2", "Bearer", "sesame":
                head = f"Authorization: {given}\r\n"
                self.check_error(server.post(asking("a"), head=head), 401, "invalid_api_key")
                self.check_error(server.get("/metrics", head), 401, "invalid_api_key")
            self.assertEqual(
                server.post(asking("a"), head="Authorization: Bearer sesame\r\n")[0], 200
            )
            self.assertEqual(server.get("/health")[0], 200)

    def test_a_web_page_needs_a_key(self):
        head = "Origin: https://example.com\r\nAuthorization: Bearer sesame\r\n"
        self.check_error(self.serve().post(asking("a"), head=head), 403, "origin_not_allowed")
        self.assertEqual(self.serve("--api-key", "sesame").post(asking("a"), head=head)[0], 200)

    def test_only_its_own_page_needs_no_flag(self):
        server = self.serve()
        for host, status in (
            ("127.0.0.1:1", 200),
            ("[::1]:1", 200),
            ("pi.local", 200),
            ("rebound.example.com", 403),
        ):
            self.assertEqual(
                server.post(asking("a"), head=f"Host: {host}\r\nOrigin: http://{host}\r\n")[0],
                status,
            )
        self.assertEqual(
            server.post(asking("a"), head="Host: localhost:1\r\nOrigin: http://localhost:2\r\n")[0],
            403,
        )
        self.assertIn(b"<title>Shears", self.serve("--api-key", "sesame").get("/")[1])

    def test_an_allowed_origin_passes_a_preflight_and_reads_errors(self):
        server = self.serve(
            "--cors-origin",
            "HTTPS://a.example:443/",
            "--cors-origin",
            "http://b.example",
            "--api-key",
            "sesame",
        )
        client = server.client(self)
        for method, origin, status, shared in [
            ("OPTIONS", "https://a.example", 204, True),
            ("OPTIONS", "https://b.example", 403, False),
            ("POST", "http://b.example", 401, True),
        ]:
            client.request(
                method, CHAT, headers={"Origin": origin, "Access-Control-Request-Headers": "x-a"}
            )
            response = client.getresponse()
            self.assertEqual(
                (response.status, b"--cors-origin" in response.read()), (status, not shared)
            )
            self.assertEqual(
                response.headers["Access-Control-Allow-Origin"], origin if shared else None
            )
            self.assertEqual(
                response.headers["Access-Control-Allow-Headers"], "x-a" if status == 204 else None
            )
        self.assertIn("scheme", self.shears("serve", "--cors-origin", "a.example", status=2)[1])

    def test_a_connection_carries_many_requests(self):
        server = self.serve()
        client, ports = server.client(self), set()
        for fields, status in ({}, 200), ({"stream": True}, 200), ({"n": 0}, 400), ({"n": 2}, 200):
            client.request("POST", CHAT, json.dumps(asking("a", **fields)))
            ports.add(client.sock.getsockname())
            with client.getresponse() as response:
                self.assertEqual((response.status, bool(response.read())), (status, True))
        self.assertEqual(len(ports), 1)
        with server.open(
            wire(CHAT, asking("a")) * 2 + wire(CHAT, {}, "Connection: close\r\n")
        ) as at_once:
            self.assertEqual(
                re.findall(rb"HTTP/1.1 (\d+)", at_once.makefile("rb").read()),
                [b"200", b"200", b"400"],
            )

    def test_a_line_end_after_a_body_is_no_request(self):
        server = self.serve("--idle-timeout", 1)
        with server.open(wire(CHAT, asking("a")) + b"\r\n") as connection:
            received = connection.makefile("rb").read()
        self.assertEqual(re.findall(rb"HTTP/1.1 (\d+)", received), [b"200"])

    def test_each_request_is_logged_without_its_text(self):
        server = self.serve()
        client = server.client(self)
        for path, body in (CHAT, asking("secret")), (CHAT, asking("a", secret=1)), ("/secret", {}):
            client.request("POST", path, json.dumps(body))
            client.getresponse().read()
        lines = b"".join(server.process.stderr.readline() for _ in range(3)).decode()
        self.assertRegex(
            lines,
            rf"Z POST {CHAT} 200 ms=\d+ prompt=\d+ .*generated=24 .*\n"
            r".* 400 .*error=unsupported_parameter\n.* POST - 404 ",
        )
        self.assertNotIn("secret", lines)

    def test_a_line_between_chunks_is_bounded(self):
        server = self.serve(LARGE_BODIES)
        before = self.peak_bytes(server.process)
        head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        self.check_error(response_on(server.open(head + b"1" * 30_000_000)), 400, "bad_request")
        self.assertLess(self.peak_bytes(server.process), before + (8 << 20))

    def test_a_stream_that_must_wait_gets_comments(self):
        server = self.serve("-np", 1, LARGE_BODIES)
        with server.open(LONG_PROMPT):
            server.wait_for(BUSY, 1)
            waiting = server.open(wire(CHAT, asking("a", stream=True)))
            waiting.recv(1, socket.MSG_PEEK)
        status, body = response_on(waiting)
        self.assertEqual(status, 200)
        self.assertTrue(body.startswith(b": waiting\n\ndata: "), body)
        self.assertTrue(body.endswith(b"data: [DONE]\n\n"))

    def test_a_body_is_bounded_however_it_comes(self):
        def chunked(body):
            head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
            return response_on(
                server.open(head + b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
            )

        server = self.serve("--max-body", 1000)
        fits = json.dumps(asking("a")).encode().ljust(1000)
        for post in server.post, chunked:
            self.assertEqual(post(fits)[0], 200)
            self.check_error(post(fits + b" "), 413, "request_too_large")
        self.check_error(server.post(bytes(20_000_000)), 413, "request_too_large")

    def test_what_is_not_a_request_gets_an_error(self):
        server = self.serve()
        for data in [
            b"\x16\x03\x01 hello\r\n\r\n",
            b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 10_000 + b"\r\n",
            f"POST {CHAT} HTTP/1.1\r\n\r\n".encode(),
            f"POST {CHAT} HTTP/1.1\r\nContent-Length: -1\r\n\r\n".encode(),
            wire(CHAT, asking("a"), "Content-Encoding: gzip\r\n"),
        ]:
            with self.subTest(data=data[:60]):
                self.check_error(response_on(server.open(data)), 400, "bad_request")
        for body in b"", b"{", b'{"a":"\xff"}', b'"\\ud800"', b"[" * 100_000:
            self.check_error(server.post(body), 400, "invalid_json")

    def test_the_type_that_curl_gives_a_body_is_ignored(self):
        head = "Content-Type: application/x-www-form-urlencoded\r\nAccept-Encoding: gzip\r\n"
        status, body = self.serve().post(asking(text_of(10_000)), head=head)
        self.assertEqual((status, json.loads(body)["object"]), (200, "chat.completion"))

    def test_the_queue_is_bounded_and_a_client_that_leaves_frees_its_place(self):
        server = self.serve("-np", 1, "--queue", 1, LARGE_BODIES)
        served = server.open(LONG_PROMPT)
        server.wait_for(BUSY, 1)
        queued = server.open(wire(CHAT, asking("a")))
        server.wait_for(QUEUED, 1)
        self.check_error(server.post(asking("a")), 429, "server_busy")
        reset(queued)
        server.wait_for(QUEUED, 0)
        waiting = server.open(wire(CHAT, asking("a")))
        served.close()
        self.assertEqual(response_on(waiting)[0], 200)
        self.assertLess(server.metric("shears_prompt_tokens_total"), 15_000_000)

    def test_a_long_prompt_does_not_stall_the_others(self):
        server = self.serve("-np", 2, LARGE_BODIES)
        alone = text_in(server.complete(asking(text_of(500))))
        with server.open(LONG_PROMPT):
            server.wait_for(BUSY, 1)
            self.assertEqual(text_in(server.complete(asking(text_of(500)))), alone)
            self.assertEqual(server.metric(BUSY), 1)

    def test_a_silent_client_is_closed(self):
        with self.serve("--idle-timeout", 1).open() as silent:
            self.assertEqual(silent.recv(1), b"")

    def test_silent_clients_are_bounded_and_give_way(self):
        server = self.serve("-np", 1, "--queue", 0, "--idle-timeout", 3600)
        silent = [server.open() for _ in range(14)]
        for connection in silent:
            self.addCleanup(connection.close)
        self.assertEqual(server.post(asking("a"))[0], 200)
        # There are nine places, and the request took one. Any of the silent may have given way.
        wait_until(lambda: len(readable(silent)) >= 14 - 8)
        self.assertEqual({connection.recv(1) for connection in readable(silent)}, {b""})
        wait_until(lambda: len(os.listdir(f"/proc/{server.process.pid}/task")) <= 2 + 8)

    def test_a_port_that_is_taken_is_named(self):
        port = self.serve().port
        self.assertIn(
            f"port {port}: Address already in use",
            self.shears("serve", "--port", port, status=1)[1],
        )

    def test_a_signal_ends_it_cleanly(self):
        for number, status in (signal.SIGTERM, 0), (signal.SIGINT, 130):
            server = self.serve("-np", 1, "--idle-timeout", 3600, LARGE_BODIES)
            with server.open():
                served = server.open(LONG_PROMPT)
                server.wait_for(BUSY, 1)
                queued = server.open(wire(CHAT, asking("a", stream=True)))
                server.wait_for(QUEUED, 1)
                server.process.send_signal(number)
                for connection in served, queued:
                    self.check_error(response_on(connection), 503, "shutting_down")
                self.assertEqual(server.process.wait(), status)

    def test_a_request_that_is_still_arriving_at_sigterm_gets_503(self) -> None:
        server = self.serve("--idle-timeout", 3600)
        whole = wire(CHAT, asking("a"))
        arriving = [server.open(whole[:size]) for size in (10, len(whole) - 5)]
        self.assertEqual(server.get("/health")[0], 200)  # So the two have been accepted.
        server.process.terminate()
        for connection in arriving:
            self.check_error(response_on(connection), 503, "shutting_down")
        self.assertEqual(server.process.wait(), 0)

    def test_the_forms_that_clients_give_a_request(self) -> None:
        server = self.serve()
        self.assertEqual(server.get("/v1/models/tiny%2Egguf?a=b")[0], 200)
        with server.open(b"HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n") as connection:
            self.assertRegex(connection.makefile("rb").read(), rb"(?s)^HTTP/1.1 200 .*\r\n\r\n\Z")
        upgrade = "Connection: Upgrade\r\nUpgrade: h2c\r\n"
        self.assertEqual(server.post(asking("a"), head=upgrade)[0], 200)

        head, body = wire(CHAT, asking("a"), "expect: 100-continue\r\n").split(b"\r\n\r\n")
        connection = server.open(head + b"\r\n\r\n")
        self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        connection.sendall(body)
        self.assertEqual(response_on(connection)[0], 200)

        old = wire(CHAT, asking("a", stream=True)).replace(b"HTTP/1.1", b"HTTP/1.0")
        with server.open(old) as connection:
            self.assertTrue(connection.makefile("rb").read().endswith(b"\n\ndata: [DONE]\n\n"))


class EnduranceTest(ServerTest):
    def mixed_request(self, server, seed):
        draw = random.Random(seed)
        messages = [
            turn("system", f"Rule {draw.randrange(9)}"),
            turn("user", text_of(draw.randrange(1, 400))),
        ]
        body = asking(messages, max_tokens=draw.randrange(12))
        whole = wire(CHAT, body | {"stream": True})
        schema = {"type": "json_schema", "json_schema": {"schema": {"enum": [seed, "no"]}}}
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.randrange(256)
        match seed % 10:
            case 0:
                server.complete(body | {"response_format": schema})
            case 1:
                server.stream(body)
            case 2:
                server.complete({"prompt": "Once", "question": "Why?"}, TEXT)
            case 3:
                self.assertEqual(server.post(draw.randbytes(draw.randrange(300_000)))[0], 400)
            case 4:
                self.assertEqual(server.post(bytes(2_000_000))[0], 413)
            case 5:
                self.assertEqual(server.post({"messages": [[]] * draw.randrange(20_000)})[0], 400)
            case 6:
                reset(server.open(whole[: draw.randrange(len(whole))]))
            case 7:
                server.open(wire(CHAT, asking(text_of(100_000)))).close()
            case 8:
                with server.open(wire(CHAT, asking("a", max_tokens=10**6, stream=True))) as begun:
                    begun.recv(1)
            case 9:
                server.open(damaged).close()

    def settled_memory(self, server):
        wait_until(lambda: server.metric(BUSY) + server.metric(QUEUED) == 0)
        return server.metric("process_resident_memory_bytes")

    def test_2000_mixed_requests_leave_memory_flat_and_the_server_answering(self):
        server = self.serve("-c", 64, "--queue", 64)
        first = text_in(server.complete(asking("a")))
        memory = []
        with ThreadPoolExecutor(4) as clients:
            for seeds in range(200), range(200, 2200):
                list(clients.map(lambda seed: self.mixed_request(server, seed), seeds))
                memory.append(self.settled_memory(server))
        self.assertEqual(text_in(server.complete(asking("a"))), first)
        print("resident bytes after 200 requests, and after 2,000 more:", memory)
        self.assertLess(
            self.peak_bytes(server.process), server.metric("shears_planned_memory_bytes")
        )
        self.assertLess(memory[1], memory[0] + (1 << 20))

    def test_the_worst_bodies_at_once_stay_within_the_plan(self):
        bodies = [
            b"[" + unit * (((1 << 20) - 3) // len(unit)) + b"0]"
            for unit in (b"[],", b"{},", b"0,", b'"",')
        ]
        deep = json.loads("[" * 25 + json.dumps([""] * 9000) + "]" * 25)
        self.write(
            "indents.jinja",
            "{{ more | default(0) | tojson(indent=4) }}"
            "{{ messages | map(attribute='content') | join }}",
        )
        chats = [
            asking(
                [turn("user", "")] * 30_000 + [turn("tool", "")], chat_template_kwargs={"more": 1}
            ),
            asking("a", chat_template_kwargs={"more": [""] * 65_000, "rest": [[]] * 150_000}),
            asking("a", chat_template_kwargs={"more": deep}, metadata=[[]] * 200_000),
            asking([turn("user", "a")] * 28_000),
        ]
        server = self.serve(
            "-np",
            1,
            "--queue",
            7,
            "--policy",
            "none",
            "-c",
            32,
            "--chat-template-file",
            "indents.jinja",
        )
        with ThreadPoolExecutor(8) as clients:
            self.assertEqual(
                {status for status, _ in clients.map(server.post, 2 * (bodies + chats))}, {400}
            )
        self.assertLess(
            self.peak_bytes(server.process), server.metric("shears_planned_memory_bytes")
        )
