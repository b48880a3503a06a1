"""Small templates and vocabularies with the markers of today's model families.

Each follows its publisher's layout of turns, reasoning and calls, and leaves out the rest.
"""

from typing import NamedTuple

from transformers import AutoTokenizer

from tests import tiny

TOOLS = "{% if tools %}{{ tools | tojson }}\n{% endif %}"
CALLS = "{% for call in m.tool_calls or [] %}{% set f = call.function %}WRITTEN{% endfor %}"
PROMPT = "{% if add_generation_prompt %}OPENING{% endif %}"


def template(turn, opening, call="", before=""):
    turn = turn.replace("CALLS", CALLS.replace("WRITTEN", call))
    turns = "{% for m in messages %}" + turn + "{% endfor %}"
    return before + TOOLS + turns + PROMPT.replace("OPENING", opening)


class Family(NamedTuple):
    template: str
    special: list[str]
    reasoning: str  # what the model writes to think "Hm.", up to where it could call a tool
    call: str  # of look(at="sea", far=true, times=[1, 2], note="5")
    before_answer: str  # what stands for no reasoning
    answer_opening: str = ""


FAMILIES = {
    "Qwen 3.5": Family(
        template(
            "<s>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}CALLS</s>{{ '\\n' }}",
            "<s>assistant\n<think>\n",
            "<tool_call>\n<function={{ f.name }}>\n{% for key, value in f.arguments.items() %}"
            "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}"
            "</function>\n</tool_call>",
        ),
        [],
        "Hm.\n</think>\n\n",
        "<tool_call>\n<function=look>\n<parameter=at>\nsea\n</parameter>\n<parameter=far>\nTrue\n"
        "</parameter>\n<parameter=times>\n[1, 2]\n</parameter>\n<parameter=note>\n5\n</parameter>\n"
        "</function>\n</tool_call>",
        "\n</think>\n\n",
    ),
    "Gemma 4": Family(
        template(
            "<s>{{ m.role }}\nCALLS{{ m.content }}</s>{{ '\\n' }}",
            "<s>assistant\n"
            "{% if enable_thinking is false %}<|channel>thought\n<channel|>{% endif %}",
            "<|tool_call>call:{{ f.name }}{{ '{' }}{% for key, value in f.arguments.items() %}"
            '{{ key }}:<|"|>{{ value }}<|"|>{% endfor %}}<tool_call|>',
            before="{% if enable_thinking is not false %}<|think|>{% endif %}",
        ),
        ["<|channel>", "<channel|>", "<|think|>", "<|tool_call>", "<tool_call|>", '<|"|>'],
        "<|channel>thought\nHm.\n<channel|>",
        '<|tool_call>call:look{at:<|"|>sea<|"|>,far:true,times:[1,2],note:<|"|>5<|"|>}<tool_call|>',
        "<|channel>thought\n<channel|>",
    ),
    "Ministral": Family(
        template(
            "{% if m.role == 'assistant' %}{{ m.content }}CALLS</s>"
            "{% else %}[INST]{{ m.content }}[/INST]{% endif %}",
            "",
            "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}",
            before="Write [THINK]thoughts[/THINK] first.",
        ),
        ["[THINK]", "[/THINK]", "[INST]", "[/INST]", "[TOOL_CALLS]", "[ARGS]"],
        "[THINK]Hm.[/THINK]",
        '[TOOL_CALLS]look[ARGS]{"at": "sea", "far": true, "times": [1, 2], "note": "5"}',
        "[THINK][/THINK]",
    ),
    "gpt-oss": Family(
        template(
            "<|start|>{{ m.role }}{% if m.tool_calls %}CALLS{% else %}"
            "{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
            "<|message|>{{ m.content }}<|end|>{% endif %}",
            "<|start|>assistant",
            " to=functions.{{ f.name }}<|channel|>commentary json<|message|>"
            "{{ f.arguments | tojson }}</s>",
        ),
        ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>"],
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "<|channel|>commentary to=functions.look <|constrain|>json<|message|>"
        '{"at": "sea", "far": true, "times": [1, 2], "note": "5"}',
        "<|channel|>final<|message|>",
        "<|channel|>final<|message|>",
    ),
    "LFM2": Family(  # its template leaves the calls to us
        template("<s>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}</s>\n", "<s>assistant\n"),
        ["<|tool_call_start|>", "<|tool_call_end|>"],
        "<think>Hm.</think>",
        "<|tool_call_start|>[look(at='sea', far=True, times=[1, 2], note=\"5\")]<|tool_call_end|>",
        "",
    ),
}


def save(folder, name):
    tiny.save(
        folder, "llama", FAMILIES[name].template, vocab_size=400, max_position_embeddings=1024
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(FAMILIES[name].special, special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"] if name == "LFM2" else [])
    tokenizer.save_pretrained(folder)
