"""Real clients on a real model that calls tools, with nothing changed but their address."""

import importlib.util
import inspect
import json
import os
import subprocess
import sys
import tempfile
import unittest
from typing import Literal
from unittest import mock
from urllib.request import urlretrieve

from hub import pull, why_unreachable
from server import ServerTest, turn

HUB = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
NAME = "ibm-granite/granite-4.0-350m"
MODEL = pull(os.environ["SHEARS_PROGRAM"], NAME)

# With these, the clients report nothing and look nothing up.
LOOPBACK_ONLY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # Otherwise it reads a .env file.
    "OPENAI_API_KEY": "unused",
    "no_proxy": "127.0.0.1",
}

QUESTION = "What is the weather in Paris?"
CAPITAL = "What is the capital of France?"
DEGREES = "23"  # Only the tool knows it.


def get_weather(city: str) -> str:
    """Get the current weather in a city.

    Args:
        city: The name of the city
    """
    return f"It is {DEGREES} degrees and sunny in {city}."


TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}
CALL = ("get_weather", {"city": "Paris"})


def needs(*modules):
    missing = ", ".join(name for name in modules if importlib.util.find_spec(name) is None)
    return unittest.skipIf(missing, f"this Python lacks {missing}: tools/test.sh --full has it")


class RealTest(ServerTest):
    """A test imports its client itself, since some read the environment as they are imported."""

    def setUp(self):
        super().setUp()
        self.url = self.serve("-m", MODEL, "--alias", "granite").url
        folders = dict.fromkeys(("HF_HOME", "LLM_USER_PATH"), str(self.folder))
        environment = mock.patch.dict(os.environ, LOOPBACK_ONLY | folders)
        environment.start()
        self.addCleanup(environment.stop)

    def run_module(self, *words):
        done = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout


@needs("ollama")
class OllamaTest(RealTest):
    def test_a_tool_round_trip_whole_and_streamed(self):
        import ollama

        asked = {"model": "granite", "tools": [get_weather], "options": {"temperature": 0}}
        messages = [turn("user", QUESTION)]
        with ollama.Client(self.url) as client:
            reply = client.chat(messages=messages, **asked).message
            pieces = client.chat(messages=messages, **asked, stream=True)
            [streamed] = [call for piece in pieces for call in piece.message.tool_calls or []]
            self.assertEqual(reply.tool_calls, [streamed])
            function = streamed.function
            self.assertEqual((function.name, function.arguments), CALL)
            result = turn("tool", get_weather(**function.arguments)) | {"tool_name": function.name}
            answer = client.chat(messages=[*messages, reply, result], **asked).message
        self.assertIn(DEGREES, answer.content)


class LangChainCases:
    def test_a_tool_round_trip_whole_and_streamed(self):
        from langchain_core.tools import tool

        weather = tool(get_weather, parse_docstring=True)
        model = self.connect().bind_tools([weather])
        first, *others = model.stream(QUESTION)
        for reply in model.invoke(QUESTION), sum(others, first):
            [call] = reply.tool_calls
            self.assertEqual((call["name"], call["args"]), CALL)
            answer = model.invoke([QUESTION, reply, weather.invoke(call)])
            self.assertIn(DEGREES, answer.content)
            self.assertGreater(answer.usage_metadata["output_tokens"], 0)

    def test_structured_output(self):
        import pydantic

        class Capital(pydantic.BaseModel):
            """The capital of a country."""

            city: Literal["Berlin", "Paris", "Rome"]

        for method in self.methods:
            model = self.connect().with_structured_output(Capital, method=method)
            self.assertEqual(model.invoke(CAPITAL), Capital(city="Paris"), method)


@needs("langchain_openai")
class LangChainOpenAITest(LangChainCases, RealTest):
    methods = ("json_schema", "function_calling")

    def connect(self):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="granite", base_url=self.url + "/v1", temperature=0)


@needs("langchain_ollama")
class LangChainOllamaTest(LangChainCases, RealTest):
    methods = ("json_schema",)

    def connect(self):
        from langchain_ollama import ChatOllama

        return ChatOllama(
            model="granite", base_url=self.url, temperature=0, validate_model_on_init=True
        )


@needs("litellm")
class LiteLLMTest(RealTest):
    def check_round_trips(self, model, base):
        import litellm

        litellm.telemetry = False
        litellm.disable_hf_tokenizer_download = True
        asked = {"model": model, "api_base": base, "tools": [TOOL], "temperature": 0}
        messages = [turn("user", QUESTION)]
        chunks = list(litellm.completion(messages=messages, **asked, stream=True))
        whole = litellm.completion(messages=messages, **asked)
        for response in whole, litellm.stream_chunk_builder(chunks):
            [choice] = response.choices
            [call] = choice.message.tool_calls
            arguments = json.loads(call.function.arguments)
            self.assertEqual((call.function.name, arguments), CALL)
            self.assertEqual(choice.finish_reason, "tool_calls")
            result = turn("tool", get_weather(**arguments)) | {"tool_call_id": call.id}
            answer = litellm.completion(messages=[*messages, choice.message, result], **asked)
            self.assertIn(DEGREES, answer.choices[0].message.content)

    def test_a_tool_round_trip_by_the_api_of_openai(self):
        self.check_round_trips("openai/granite", self.url + "/v1")

    def test_a_tool_round_trip_by_the_api_of_ollama(self):
        self.check_round_trips("ollama_chat/granite", self.url)


@needs("llm")
class LlmTest(RealTest):
    def ask(self, *words):
        model = {"model_id": "granite", "model_name": "granite", "api_base": self.url + "/v1"}
        abilities = {"supports_tools": True, "supports_schema": True}
        self.write("extra-openai-models.yaml", json.dumps([model | abilities]))
        return self.run_module("llm", "-m", "granite", "-o", "temperature", "0", *words)

    def test_a_tool_round_trip_whole_and_streamed(self):
        self.write("weather.py", f"DEGREES = {DEGREES}\n{inspect.getsource(get_weather)}")
        for flags in [], ["--no-stream"]:
            self.assertIn(DEGREES, self.ask("--functions", "weather.py", *flags, QUESTION))

    def test_a_schema(self):
        self.assertEqual(json.loads(self.ask("--schema", "city str", CAPITAL)), {"city": "Paris"})


@needs("lm_eval", "transformers")
class HarnessTest(RealTest):
    CAPITALS = (("France", "Paris"), ("Italy", "Rome"), ("Japan", "Tokyo"))

    @classmethod
    def setUpClass(cls):
        """The harness needs the model's tokenizer as files, which `shears pull` does not keep."""
        if reason := why_unreachable():
            raise unittest.SkipTest(f"the tokenizer cannot be downloaded: {reason}")
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.tokenizer = folder.name
        for name in "tokenizer.json", "tokenizer_config.json":
            urlretrieve(f"{HUB}/{NAME}/resolve/main/{name}", f"{folder.name}/{name}")

    def write_task(self, name, **fields):
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": "capitals.json"}},
            "test_split": "test",
            "doc_to_text": "The capital of {{country}} is",
        }
        self.write(f"{name}.yaml", json.dumps(task | fields))

    def test_likelihoods_and_generated_text(self):
        rows = [{"country": country, "city": city} for country, city in self.CAPITALS]
        self.write("capitals.json", json.dumps(rows))
        self.write_task(
            "choose",
            output_type="multiple_choice",
            doc_to_choice=[row["city"] for row in rows],
            doc_to_target="city",
            metric_list=[{"metric": "acc"}],
        )
        self.write_task(
            "write",
            output_type="generate_until",
            doc_to_target=" {{city}}",
            generation_kwargs={"until": [".", ",", "\n"], "max_gen_toks": 8},
            metric_list=[{"metric": "exact_match"}],
        )
        model = f"model=granite,base_url={self.url}/v1/completions,tokenizer={self.tokenizer}"
        self.run_module(
            *["lm_eval", "--model", "local-completions", "--model_args", model],
            *["--include_path", ".", "--tasks", "choose,write", "--batch_size", "4"],
            *["--log_samples", "--output_path", "out"],
        )
        [report] = self.folder.glob("out/*/results_*.json")
        results = json.loads(report.read_text())["results"]
        self.assertEqual(results["choose"]["acc,none"], 1)
        self.assertEqual(results["write"]["exact_match,none"], 1)
        # The right city is the likeliest token too, which the harness tells from top_logprobs.
        [samples] = self.folder.glob("out/*/samples_choose_*.jsonl")
        greedy = [
            [str(is_greedy) == "True" for _, is_greedy in json.loads(line)["filtered_resps"]]
            for line in samples.read_text().splitlines()
        ]
        self.assertEqual(greedy, [[one is other for one in rows] for other in rows])
