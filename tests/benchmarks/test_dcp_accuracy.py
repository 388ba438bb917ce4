from benchmarks import dcp_accuracy


def server(_address, prompt, **options):
    """Generates tokens 7 and 8 at -1, and scores each token t at -t / 8."""
    if "prompt_logprobs" in options:
        return {"prompt_logprobs": [None, *({str(t): {"logprob": -t / 8}} for t in prompt[1:])]}
    logprobs = {"token_logprobs": [-1.0, -1.0]}
    return {"prompt_token_ids": [1, 2, 3], "token_ids": [7, 8], "logprobs": logprobs}


def test_each_generated_token_is_compared_with_its_own_score(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(dcp_accuracy, "complete", server)
    prompts, runs = tmp_path / "prompts.json", tmp_path / "runs.json"
    prompts.write_text('["one", "two"]')
    dcp_accuracy.main(["generate", str(prompts), str(runs)])
    dcp_accuracy.main(["score", str(runs)])
    assert capsys.readouterr().out == "mean gap 0.0625, worst prompt 0.0625\n"
