"""The examples that generate text, on a tiny seeded decoder whose tokens are letters."""

import json
import string

import chat_on_a_page
import generate
import numpy as np
import pytest
from decoders import decoder
from playwright.sync_api import expect

import nnapi
from support.browser import opened, serving
from support.decoders import Loop

CAPACITY = 100
LETTERS = string.printable[:95] + "é"
TEMPLATE = (
    "{% for it in messages %}{{ it.role[0] }}:{{ it.content }}.{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
STOP = "$"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("letters")
    vocabulary = {letter: i for i, letter in enumerate(LETTERS)}
    tokenizer = {
        **dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor")),
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "decoder": {"type": "Fuse"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {"chat_template": TEMPLATE, "eos_token": STOP}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    decoder("tiny", folder).rename(folder / "model.onnx")
    return folder


def greedy_answer(home, prompt):
    """By ONNX Runtime, until the stop or a full cache."""
    loop, text, new = Loop("tiny", source=home / "model.onnx"), prompt, prompt
    while len(text) <= CAPACITY:
        ids, mask = np.array([list(map(LETTERS.index, new))]), np.ones((1, len(text)), np.int64)
        logits = loop.run({"input_ids": ids, "attention_mask": mask})["logits"]
        if (new := LETTERS[logits[0, -1].argmax()]) == STOP:
            break
        text += new
    return text.removeprefix(prompt)


def test_generate_answers_through_the_template(wasm, home):
    expected = greedy_answer(home, "u:<b>cat.a:")
    model = nnapi.load_onnx(home / "model.onnx", wasm)
    assert list(generate.generate(model, home, "<b>cat", CAPACITY)) == [*expected, ""]


WATCH = """() => {
    globalThis.shown = new Set();
    const note = () => shown.add(document.querySelector(".assistant:last-child")?.textContent);
    new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
}"""


def test_the_page_chats(chromium, home, tmp_path):
    def ask(question):
        page.get_by_label("Message").fill(question)
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("button", name="Send")).to_be_enabled(timeout=60_000)
        return page.locator("main p").all_text_contents()

    chat_on_a_page.write_site(home / "model.onnx", home, tmp_path, CAPACITY)
    first, long = greedy_answer(home, "u:<b>cat.a:"), "In two parts. " * 6
    second = greedy_answer(home, f"u:<b>cat.a:{first}.u:and.a:")
    with serving(tmp_path, isolated=False) as server, opened(chromium, server.url) as page:
        page.evaluate(WATCH)
        assert ask("<b>cat") == ["<b>cat", first]
        assert page.evaluate("[...shown].filter(Boolean)") == [
            first[: i + 1] for i in range(len(first))
        ]
        assert ask("and")[2:] == ["and", second]
        assert len(ask(long)) == 4
        expect(page.get_by_role("status")).to_contain_text(f"tokens long, and {CAPACITY} fit")
        page.get_by_role("button", name="New chat").click()
        assert ask(long) == [long, greedy_answer(home, f"u:{long}.a:")]
