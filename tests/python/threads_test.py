"""The package among threads, tasks, signals and processes."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from tiny_chat import ENDLESS, FIXED, PackageTest
from tiny_program import text_of

import shears


class ThreadsTest(PackageTest):
    def test_any_threads_may_share_a_model(self):
        model = self.model(threads=2, resident_chats=2)
        messages = [text_of(20 * size) for size in range(1, 9)]

        def ask(message):
            return model.chat().send(message, **FIXED).text

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(ask, messages)), list(map(ask, messages)))

    def test_other_threads_run_during_a_call_and_closing_ends_it(self):
        model = self.model()
        os.mkfifo(pipe := self.folder / "pipe")
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(model.chat().read, files=pipe)
            # The call cannot end before this thread has written, or closed the model.
            with pipe.open("w") as writer:
                writer.write(text_of(2000))
                writer.flush()
                model.close()
                self.assertRaisesRegex(shears.Error, "cancelled", reading.result)

    def test_leaving_a_stream_stops_the_model_and_the_chat_goes_on(self):
        chat = self.model().chat()
        for _ in chat.stream("the thing", **ENDLESS):
            break
        self.assertEqual(chat.send("went", **FIXED).generated_tokens, 12)

    def test_tasks_run_beside_a_reply_and_can_cancel_it(self):
        model = self.model(resident_chats=2)

        async def main():
            chat = model.chat()
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(chat.asend("a", **ENDLESS), 0.05)
            stream = model.chat().stream("the thing", **FIXED)
            pieces = [piece async for piece in stream]
            replies = await asyncio.gather(
                *(model.chat().asend("the thing", **FIXED) for _ in "12")
            )
            self.assertEqual({reply.text for reply in replies}, {"".join(pieces)})
            self.assertEqual((await chat.asend("b", **FIXED)).generated_tokens, 12)

        asyncio.run(main())
        self.assertEqual([t.name for t in threading.enumerate()].count("shears"), 1)

    def test_ctrl_c_stops_a_reply_or_a_document_and_the_chat_goes_on(self):
        os.mkfifo(self.folder / "pipe")
        process = self.python("""
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            chat = shears.Model(threads=2).chat()
            for work in [lambda: chat.read(files="pipe"), lambda: chat.send("a", **ENDLESS)]:
                try:
                    print("working")
                    work()
                except KeyboardInterrupt:
                    print(chat.send("b", max_tokens=3, ignore_eos=True).generated_tokens)""")
        with (self.folder / "pipe").open("w"):
            for _ in range(2):
                self.assertEqual(process.stdout.readline(), "working\n")
                process.send_signal(signal.SIGINT)
                self.assertEqual(process.stdout.readline(), "3\n")
        self.assertEqual((process.communicate(), process.returncode), (("", ""), 0))

    def test_python_exits_during_a_reply_and_leaves_no_file(self):
        process = self.python("""
            model = shears.Model(threads=2)
            idle = model.chat()
            idle.send("a", max_tokens=1)
            pieces = iter(model.chat().stream("b", **ENDLESS))
            next(pieces)""")
        self.assertEqual((process.communicate(), process.returncode), (("", ""), 0))
        self.assertEqual(self.files(), [])

    def test_a_forked_child_gets_an_error_and_can_open_a_model_of_its_own(self):
        process = self.python("""
            import os, sys, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            chat = shears.Model(threads=2).chat()
            if os.fork() == 0:
                try:
                    chat.send("a")
                except shears.Error as error:
                    print("fork" in str(error))
                print(shears.Model(threads=2).chat().send("a", max_tokens=1).stop_reason != "")
                sys.exit()
            print(os.wait()[1], chat.send("a", max_tokens=2, ignore_eos=True).generated_tokens)""")
        self.assertEqual(process.communicate(), ("True\nTrue\n0 2\n", ""))
