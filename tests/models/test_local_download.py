"""Loading a model by its hub name, from a hub on loopback into a cache of the test's own."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMIT = "c" * 40
ASK = """
import sys
from langchain_adareason import LocalChatModel
for name in sys.argv[1:]:
    reply = LocalChatModel(model=name, max_tokens=3, device="cpu").invoke("Good morning.")
    print(ascii(reply.text), reply.usage_metadata["input_tokens"])
"""


class Hub(BaseHTTPRequestHandler):
    """Every repository holds the files of the server's folder."""

    def do_GET(self):
        self.wfile.write(self.send_head())

    def do_HEAD(self):
        self.send_head()

    def send_head(self):
        self.server.requests.append(self.path)
        file = self.server.folder / self.path.partition("?")[0].rpartition("/")[2]
        if self.path.startswith("/api/models/") and "/tree/" not in self.path:
            files = [{"rfilename": each.name} for each in self.server.folder.iterdir()]
            body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": files}).encode()
        else:
            body = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if body else 404)
        if not body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Qwen's tokenizer, like Gemma's, loads as an empty one where its files are missing."""
    folder, tokenizer = tmp_path_factory.mktemp("qwen"), AutoTokenizer.from_pretrained(SMOL)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = AutoConfig.for_model("qwen2", vocab_size=len(tokenizer) + 1, num_hidden_layers=1, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def hub(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.requests = folder, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_first_or_interrupted_download_ends_whole_and_then_needs_no_network(hub, folder, tmp_path):
    url = f"http://127.0.0.1:{hub.server_port}"

    def replies(*names):
        """In a new process, since the hub's client reads its settings once."""
        env = {**os.environ, "HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", ASK, *names]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.splitlines()

    hf_hub_download("own/no-words", "chat_template.jinja", endpoint=url, cache_dir=tmp_path)
    hf_hub_download("own/no-template", "tokenizer.json", endpoint=url, cache_dir=tmp_path)
    expected, *downloaded = replies(folder, "own/new", "own/no-words", "own/no-template")
    assert downloaded == [expected] * 3
    hub.requests.clear()
    assert replies("own/new") == [expected]
    assert hub.requests == []
