"""The chat page, and pages of other origins, in headless Chromium."""

import codecs
import json
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from browser import CHROMIUM, Browser
from server import CHAT, ServerTest, asking, text_in, turn
from tiny_program import text_of

SHORT = ["-n", 24, "--ignore-eos", "--temp", 0]
MARKUP = "<img src=x onerror=document.title=1><b>&amp; **bold**"
LOST = "The connection to the server is lost."
REPLY = ".assistant > p"
NOTE = ".assistant > small"
DONE = b"data: [DONE]\n\n"


def event(content="", end=None, **delta):
    chunk = {"choices": [{"delta": {"content": content} | delta, "finish_reason": end}]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


class Mock(BaseHTTPRequestHandler):
    """Serves a page, without the policy that would cover its faults, and a canned stream."""

    def respond(self, kind, pieces):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        for piece in pieces:
            if isinstance(piece, threading.Event):
                piece.wait()
            else:
                self.wfile.write(piece)

    def do_GET(self):
        if self.path == "/":
            return self.respond("text/html; charset=utf-8", [self.server.page])
        models = {"data": [{"id": MARKUP, "memory_bytes": 2**20}]}
        self.respond("application/json", [json.dumps(models).encode()])

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.respond("text/event-stream", self.server.pieces)

    def log_message(self, *_):
        pass


@unittest.skipUnless(CHROMIUM, "chromium is not installed")
class PageTest(ServerTest):
    browser = None

    def setUp(self):
        super().setUp()
        if not self.browser:  # Here, so that the alarm covers its start.
            type(self).browser = Browser()
            self.addClassCleanup(self.browser.__exit__, None, None, None)
        self.browser.open_tab()
        self.browser.resize(1280, 800, phone=False)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])

    def mock(self, page, *pieces):
        mock = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
        mock.page, mock.pieces = page, pieces
        threading.Thread(target=mock.serve_forever, args=[0.02]).start()
        self.addCleanup(mock.server_close)
        self.addCleanup(mock.shutdown)
        return f"http://127.0.0.1:{mock.server_port}"

    def visit(self, url):
        self.browser.visit(url + "/")
        self.browser.wait("$('model').textContent || $('error').textContent")

    def open(self, *flags):
        server = self.serve(*flags)
        self.visit(server.url)
        return server

    def open_canned(self, *pieces):
        """The stream is held at a piece that is an Event."""
        self.visit(self.mock(self.serve().get("/")[1], *pieces))

    def gate(self):
        gate = threading.Event()
        self.addCleanup(gate.set)
        return gate

    def send(self, text):
        self.browser.type("#message", text)
        self.browser.click("#send")

    def finish(self):
        self.browser.wait("$('send').textContent === 'Send'")

    def say(self, text):
        self.send(text)
        self.finish()

    def wait_for_text(self):
        self.browser.wait(f"document.querySelector('{REPLY}')?.textContent")

    def attach(self, name, content):
        self.write(name, content)
        self.browser.choose_file("#attach", self.folder / name)
        self.browser.wait(
            f"document.querySelector('footer').innerText.includes({json.dumps(name)})"
        )

    def requests(self):
        return [sent["request"] for sent in self.browser.seen("Network.requestWillBeSent")]

    def posted(self):
        return [json.loads(r["postData"])["messages"] for r in self.requests() if "postData" in r]

    def figures(self):
        return [int("".join(filter(str.isdigit, t))) for t in self.browser.texts("#legend b")]

    def check_shown(self, selector, *texts):
        self.assertEqual(self.browser.texts(selector), list(texts))

    def test_a_chat_shows_the_replies_of_the_server(self):
        server = self.open(SHORT)
        self.say("Hello")
        self.say("Go on")
        first = text_in(server.complete(asking("Hello")))
        messages = [turn("user", "Hello"), turn("assistant", first), turn("user", "Go on")]
        self.assertEqual(self.posted(), [messages[:1], messages])
        self.check_shown(".user", "Hello", "Go on")
        self.check_shown(REPLY, first, text_in(server.complete(asking(messages))))
        self.check_shown(NOTE, *["The reply has reached its limit."] * 2)

    def test_a_reply_is_shown_as_it_comes_wherever_the_stream_is_cut(self):
        gate, second = self.gate(), event(" café", "stop")
        cut = second.index("é".encode()) + 1
        self.open_canned(event("One") + second[:cut], gate, second[cut:], DONE)
        self.send("Hello")
        self.wait_for_text()
        self.check_shown(REPLY, "One")
        self.check_shown("#send", "Stop")
        self.browser.value(f"getSelection().selectAllChildren(document.querySelector('{REPLY}'))")
        gate.set()
        self.finish()
        self.check_shown(REPLY, "One café")
        self.assertEqual(self.browser.value("getSelection().toString()"), "One")
        self.check_shown("#error")

    def test_a_stream_that_fails_keeps_its_text_and_says_so(self):
        failure = b'data: {"error": {"message": "It broke."}}\n\n'
        for last, message in (failure, "It broke."), (b"", LOST):
            with self.subTest(message):
                self.open_canned(event("One"), last)
                self.say("Hello")
                self.check_shown(REPLY, "One")
                self.check_shown("#error", message)

    def test_stop_keeps_the_text_and_frees_the_server(self):
        server = self.open("--ignore-eos", "--parallel", 1, "-n", 100_000)
        self.send("Hello")
        self.wait_for_text()
        self.browser.click("#send")
        self.finish()
        self.check_shown(NOTE, "Stopped.")
        self.assertTrue(self.browser.texts(REPLY)[0])
        self.assertEqual(server.post(asking("Is the only slot free?"))[0], 200)

    def test_a_chat_goes_on_after_a_stop_before_any_text(self):
        self.open(SHORT)
        self.browser.type("#message", "One")
        self.browser.value("$('send').click(), $('send').click()")
        self.finish()
        self.say("Two")
        self.check_shown(".user", "One", "Two")
        self.check_shown(NOTE, "Stopped.", "The reply has reached its limit.")

    def test_a_server_that_has_gone_is_reported(self):
        server = self.open(SHORT)
        server.process.kill()
        server.process.wait()
        self.say("Hello")
        self.check_shown("#error", LOST)
        self.check_shown("article", "Hello")

    def test_retry_replaces_the_last_reply(self):
        self.open("-n", 24, "--ignore-eos", "--temp", 2)
        self.say("Hello")
        [first] = self.browser.texts(REPLY)
        self.browser.click("#retry")
        self.finish()
        [second] = self.browser.texts(REPLY)
        self.assertNotIn(second, ("", first))
        self.assertEqual(self.posted(), [[turn("user", "Hello")]] * 2)

    def test_new_chat_forgets_the_last_one(self):
        self.open(SHORT)
        self.say("Hello")
        self.browser.click("#clear")
        self.check_shown("article")
        self.assertEqual(self.figures(), [0] * 4)
        self.say("Again")
        self.assertEqual(self.posted()[-1], [turn("user", "Again")])

    def test_enter_sends_except_with_shift_or_on_a_phone(self):
        self.open(SHORT)
        for text, phone, shift in ("a", True, False), ("b", False, True), ("c", False, False):
            self.browser.resize(390, 844, phone)
            self.browser.call("Input.insertText", text=text)  # The field has the focus at once.
            self.browser.press_enter(shift)
        self.finish()
        self.assertEqual(self.posted(), [[turn("user", "a\nb\nc")]])

    def test_a_file_gives_the_same_request_in_each_encoding(self):
        self.open(SHORT)
        text = "Café\n日本 🙂\n"
        windows = text.replace("\n", "\r\n")
        for content in (
            text.encode(),
            codecs.BOM_UTF8 + windows.encode(),
            codecs.BOM_UTF16_LE + windows.encode("utf-16-le"),
            codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        ):
            self.attach("notes.txt", content)
            self.say("Where?")
            self.check_shown(".user > *", "notes.txt", "Where?")
            self.browser.click("#clear")
        asked = turn("user", f"{text}\nAnswer this question about the text above: Where?")
        self.assertEqual(self.posted(), [[asked]] * 4)

    def test_a_file_that_is_refused_or_removed_is_not_sent(self):
        self.open(SHORT)
        for name, content, problem in (
            ("binary.dat", b"ab\0\1\2cd", "not text in UTF-8 or UTF-16"),
            ("latin.txt", "Un café noir".encode("latin-1"), "not text in UTF-8 or UTF-16"),
            ("empty.txt", b"", "empty, or cannot be read"),
        ):
            self.attach(name, content)
            self.check_shown("#error", f"{name} is {problem}.")
            self.check_shown("#attach", "Attach")
        self.attach("good.txt", "Text")
        self.browser.click("#attach")
        self.say("Hello")
        self.assertEqual(self.posted(), [[turn("user", "Hello")]])

    def test_a_file_that_is_too_large_does_not_end_the_chat(self):
        self.open(SHORT, "--max-body", "4K")
        self.attach("large.txt", text_of(8000))
        self.say("Why?")
        self.assertIn("--max-body", self.browser.texts("#error")[0])
        self.say("Hello")
        self.check_shown("#error")
        self.assertEqual(self.posted()[-1], [turn("user", "Hello")])

    def test_the_figures_of_the_memory_are_those_of_the_server(self):
        server = self.open(SHORT, "-c", 128)
        self.assertEqual(self.figures(), [0] * 4)
        self.attach("long.txt", "My uncle breeds pigeons.\n\n" + text_of(3000))
        self.say("What does my uncle breed?")
        response = server.complete(asking(self.posted()[0]))
        names = "precise", "coarse", "evicted", "recalled_tokens"
        self.assertEqual(self.figures(), [response[name] for name in names])
        self.assertNotIn(0, self.figures())
        self.assertNotIn(0, self.browser.value("[...$('bar').children].map(e => e.offsetWidth)"))

    def test_markup_stays_text(self):
        failure = f"data: {json.dumps({'error': {'message': MARKUP}})}\n\n".encode()
        self.open_canned(event(reasoning_content=MARKUP), event(MARKUP), failure)
        self.attach(MARKUP, MARKUP)
        self.check_shown("#attached", MARKUP)
        self.say(MARKUP)
        self.browser.click("summary")
        self.check_shown("article p, .user small, #error", *[MARKUP] * 5)
        self.check_shown("#model", MARKUP)
        self.assertEqual(
            self.browser.value("[document.title, document.images.length]"), ["Shears", 0]
        )

    def test_the_key_is_asked_for_until_it_is_right(self):
        self.open(SHORT, "--api-key", "secret")
        self.check_shown("#error", "This server needs its API key.")
        for wrong in "wrong", "ключ":
            self.browser.type("#key", wrong)
            self.browser.press_enter()
            self.browser.wait("$('error').textContent === 'The API key is wrong.'")
            self.browser.value("$('key').value = $('error').textContent = ''")
        self.browser.type("#key", "secret")
        self.browser.press_enter()
        self.browser.wait("$('model').textContent")
        self.say("Hello")
        self.check_shown("#key, #error")
        self.assertTrue(self.browser.texts(REPLY)[0])

    def test_nothing_is_asked_of_another_origin(self):
        server = self.open(SHORT)
        self.say("Hello")
        urls = {r["url"] for r in self.requests() if not r["url"].startswith("data:")}
        self.assertEqual(urls, {server.url + path for path in ("/", "/v1/models", CHAT)})
        logged = [said["entry"] for said in self.browser.seen("Log.entryAdded")]
        self.assertEqual([e for e in logged if e["level"] == "error"], [])  # What was blocked.

    def test_long_words_fit_a_narrow_phone(self):
        word = "w" * 200
        self.browser.resize(360, 640, phone=True)
        self.open_canned(event(reasoning_content=word), event(word, "stop"), DONE)
        self.attach(word, word)
        self.say(word)
        self.attach(word, word)
        self.browser.value("document.querySelector('details').open = true")
        parts = "[...document.querySelectorAll('html, header, main, footer')]"
        self.assertEqual(self.browser.value(f"{parts}.map(e => e.scrollWidth)"), [360] * 4)
        self.assertEqual(self.browser.value("document.documentElement.scrollHeight"), 640)

    def test_a_page_of_another_origin_needs_cors_origin(self):
        origin = self.mock(b"<!doctype html><title>Other</title>")
        self.browser.visit(origin + "/")

        def fetch(server, **options):
            options |= {"method": "POST", "body": json.dumps(asking("Hello"))}
            sent = f"fetch('{server.url}{CHAT}', {json.dumps(options)})"
            return self.browser.value(f"{sent}.then(r => r.json()).catch(e => e.name)")

        headers = {"Content-Type": "application/json", "Authorization": "Bearer secret"}
        for flags in [], ["--cors-origin", "http://127.0.0.1"]:
            server = self.serve(flags)
            self.assertEqual(fetch(server, headers=headers), "TypeError")
            self.assertEqual(fetch(server), "TypeError")  # This one is sent without a preflight.
            self.assertEqual(server.metric('shears_responses_total{status="403"}'), 2)
        expected = text_in(server.complete(asking("Hello")))
        self.assertEqual(text_in(fetch(self.serve("--cors-origin", origin))), expected)
        server = self.serve("--cors-origin", origin, "--api-key", "secret")
        self.assertEqual(text_in(fetch(server, headers=headers)), expected)
        self.assertEqual(fetch(server)["error"]["code"], "invalid_api_key")
