"""Compares a vLLM server under decode context parallelism with an unsharded one.

    python benchmarks/dcp_accuracy.py generate prompts.json dcp.json     # on either server
    python benchmarks/dcp_accuracy.py score dcp.json                     # on the unsharded one

Greedy text soon diverges through rounding alone. So each server generates, the unsharded one scores
those same tokens, and the log-probabilities are compared.

Use 50 or more real prompts: very short ones, and ones longer than the model's `index_topk` and than
--max-num-batched-tokens. Generate on both servers, with your production flags, and score both
files. The unsharded server's own gap is the noise floor: if DCP's is clearly larger, leave DCP off.
Repeat for each cache type and parallel layout, as they take different paths.
"""

from __future__ import annotations

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from urllib.request import Request, urlopen


def complete(server: str, prompt: object, **options: object) -> Any:
    body = json.dumps({"prompt": prompt, "temperature": 0, **options}).encode()
    request = Request(f"{server}/v1/completions", body, {"Content-Type": "application/json"})
    with urlopen(request) as reply:
        return json.load(reply)["choices"][0]


def generate(server: str, prompts: list[str]) -> list[Any]:
    options = {"max_tokens": 128, "ignore_eos": True, "logprobs": 0, "return_token_ids": True}
    with ThreadPoolExecutor(16) as pool:  # at once, so that decodes and prefills share batches
        return list(pool.map(partial(complete, server, **options), prompts))


def mean_gap(server: str, run: Any) -> float:
    tokens = run["token_ids"]
    scored = complete(server, run["prompt_token_ids"] + tokens, max_tokens=1, prompt_logprobs=0)
    rows = zip(tokens, run["logprobs"]["token_logprobs"], scored["prompt_logprobs"][-len(tokens) :])
    return float(mean(abs(logprob - row[str(token)]["logprob"]) for token, logprob, row in rows))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="http://localhost:8000")
    commands = parser.add_subparsers(dest="command", required=True)
    generating = commands.add_parser("generate")
    generating.add_argument("prompts", type=Path, help="a JSON list of strings")
    generating.add_argument("runs", type=Path)
    commands.add_parser("score").add_argument("runs", type=Path)
    options = parser.parse_args(arguments)
    if options.command == "generate":
        runs = generate(options.server, json.loads(options.prompts.read_bytes()))
        options.runs.write_text(json.dumps(runs))
    else:
        gaps = [mean_gap(options.server, run) for run in json.loads(options.runs.read_bytes())]
        print(f"mean gap {mean(gaps):.4f}, worst prompt {max(gaps):.4f}")


if __name__ == "__main__":
    main()
