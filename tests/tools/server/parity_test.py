"""One prompt gives one reply through every front end, while tokens are being evicted.

It runs on the tiny model, and on a real one that $SHEARS_REAL_MODEL names.
"""

import ctypes
import os
import random
from pathlib import Path

from hub import pull
from server import ServerTest, asking, text_in, turn

REAL_MODEL = os.environ.get("SHEARS_REAL_MODEL")
MODEL = pull(os.environ["SHEARS_PROGRAM"], REAL_MODEL) if REAL_MODEL else os.environ["SHEARS_MODEL"]
# The tiny model's trained context is smaller than the default budget.
BUDGET, TOKENS, SEED = (0 if REAL_MODEL else 128), 40, 3
FLAGS = ["-m", MODEL, *(["-c", BUDGET] if BUDGET else [])]
SAMPLING = ["-n", TOKENS, "-s", SEED]


def make_prompt():
    draw = random.Random(1)
    names = ["Ada", "Boris", "Chen", "Dara", "Emil", "Farah"]
    things = ["ladder", "kettle", "bicycle", "lantern", "violin", "map"]
    facts = (
        f"Day {day}: {draw.choice(names)} lent the {draw.choice(things)} to {draw.choice(names)}."
        for day in range(340 if REAL_MODEL else 40)
    )
    return " ".join(facts) + " Write a story about these people."


PROMPT = make_prompt()
USER, ASSISTANT = 2, 3


def structure(*fields):
    """Of a size, and then of these: a name alone is a size_t or a pointer."""
    typed = [(f, ctypes.c_size_t) if isinstance(f, str) else f for f in ("size", *fields)]
    made = type("Structure", (ctypes.Structure,), {"_fields_": typed})
    return lambda **values: made(size=ctypes.sizeof(made), **values)


Options = structure(
    *["conversations", "threads", "chunk", "flags", "isa", "budget", "kv_bytes", "policy"],
    *["key_type", "value_type", "pinned_tokens", "question_tokens", "sharing", "profile"],
    *[
        "profile_size",
        "horizon",
        "weights_from",
        "chat_template",
        "state",
        "state_size",
        "history_tokens",
    ],
)
Sampler = structure("stops", "count", ("rest", ctypes.c_int32 * 9), ("seed", ctypes.c_uint64))
Piece = structure("text", "length", ("token", ctypes.c_int32), ("stop", ctypes.c_int))


def reply_of_the_library(library, resolves):
    def call(name, *arguments):
        assert library[f"shears_{name}"](*arguments, None) == 0, name

    model, engine, byref = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.byref
    options, sampler, piece = Options(budget=BUDGET), Sampler(), Piece()
    call("model_open", os.fsencode(MODEL), byref(model))
    if resolves:
        call("engine_resolve", model, None, byref(options), None)
    call("engine_create", model, byref(options), None, ctypes.c_size_t(0), byref(engine))
    library.shears_engine_conversation.restype = ctypes.c_void_p
    chat = ctypes.c_void_p(library.shears_engine_conversation(engine, ctypes.c_size_t(0)))
    library.shears_sampler_defaults(byref(sampler), ctypes.c_size_t(sampler.size))
    sampler.seed = SEED
    call("set_sampler", chat, byref(sampler))
    for role, text in (USER, PROMPT), (ASSISTANT, ""):
        call("begin_turn", chat, role)
        call("feed_text", chat, text.encode(), ctypes.c_size_t(len(text)), 0)
    reply = b""
    for function in ["generate"] * TOKENS + ["end_reply"]:
        call(function, chat, byref(piece))
        reply += ctypes.string_at(piece.text, piece.length)
        if piece.stop:
            break
    library.shears_engine_destroy(engine)
    library.shears_model_close(model)
    return reply.decode()


class ParityTest(ServerTest):
    def reply_of_run(self, *flags, **options):
        ran = self.json("run", "-p", PROMPT, FLAGS, SAMPLING, *flags, **options)
        self.assertGreater(ran["prompt_tokens"], 3000 if REAL_MODEL else 500)
        self.assertGreater(ran["evicted"], ran["prompt_tokens"] / 2)
        self.assertGreater(ran["generated_tokens"], 10)
        return ran

    def test_run_chat_and_serve_give_one_reply(self):
        server = self.serve(FLAGS)
        for system in None, "Be vivid.":
            with self.subTest(system=system):
                flags = ["-sys", system] if system else []
                ran = self.reply_of_run(flags)
                chatted = self.shears("chat", FLAGS, SAMPLING, flags, given=PROMPT + "\n")[0]
                self.assertEqual(chatted, ran["text"] + "\n")
                turns = [turn("system", system)] * bool(system) + [turn("user", PROMPT)]
                body = asking(turns, max_tokens=TOKENS, seed=SEED, ignore_eos=False)
                served = server.complete(body)
                self.assertEqual(
                    (text_in(served), served["evicted"]), (ran["text"], ran["evicted"])
                )

    def test_the_server_cuts_turns_as_each_built_in_format_does(self):
        if REAL_MODEL:
            self.skipTest("the formats are those of other models")
        for name in "llama2", "llama3.2", "zephyr", "mistral-v3", "gemma", "smollm3", "raw":
            flags = ["--chat-template", name, "--ignore-eos", "-c", 224]
            server = self.serve(flags)
            for system in None, "Be vivid.":
                with self.subTest(name=name, system=system):
                    ran = self.json(
                        "run", "-p", PROMPT, SAMPLING, flags, ["-sys", system] * bool(system)
                    )
                    self.assertGreater(ran["evicted"], 100)
                    turns = [turn("system", system)] * bool(system) + [turn("user", PROMPT)]
                    served = server.complete(asking(turns, max_tokens=TOKENS, seed=SEED))
                    self.assertEqual(
                        (text_in(served), served["evicted"]), (ran["text"], ran["evicted"])
                    )

    def test_the_library_gives_that_reply_too(self):
        if not os.environ["SHEARS_UNSANITIZED"]:
            self.skipTest("Python cannot load a library that needs a sanitizer")
        library = ctypes.CDLL(Path(os.environ["SHEARS_PROGRAM"]).with_name("libshears.so"))
        for resolves in True, False:
            expected = self.reply_of_run([] if resolves else ["--history", 0])["text"]
            self.assertEqual(reply_of_the_library(library, resolves), expected)

    def test_threads_and_chunks_change_no_token_under_a_limit_on_memory(self):
        unlimited = self.json("plan", FLAGS, threads=4)
        limit = unlimited["total_bytes"] - unlimited["kv_bytes"] // 4
        results = set()
        for threads, chunk in (1, 128), (2, 128), (2, 24), (1, 1024):
            ran = self.reply_of_run("--memory", limit, "-b", chunk, "--ignore-eos", threads=threads)
            self.assertLessEqual(ran["total_bytes"], limit)
            self.assertLess(ran["kv_bytes"], unlimited["kv_bytes"])
            results.add((ran["text"], ran["evicted"], ran["kv_bytes"]))
        self.assertEqual(len(results), 1, results)

    def test_the_plan_for_a_server_is_that_of_the_server(self):
        for flags in [], ["--memory", "600M"], ["-b", 32], ["--queue", 1, "--max-body", "64K"]:
            planned = self.json("plan", "-m", MODEL, "--parallel", 3, flags)["total_bytes"]
            server = self.serve("-m", MODEL, "--parallel", 3, flags)
            self.assertEqual(server.metric("shears_planned_memory_bytes"), planned)
