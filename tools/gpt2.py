"""PyTorch's side of the `gpt2` example: times GPT-2, checks the example's logits, or writes random weights.

It reads and writes safetensors itself, so that all but `compare --transformers` needs only PyTorch.
"""

import argparse
import ctypes
import json
import time
from pathlib import Path

import torch
from torch.nn import functional

DISTILGPT2 = {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_head": 12, "n_layer": 6}
TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def write_random(folder: Path) -> None:
    """A model of distilgpt2's shape, whose words are the numbers of its tokens."""
    if folder.exists():
        raise SystemExit(f"{folder} exists already")
    d = DISTILGPT2["n_embd"]
    modules = {"ln_1": [d], "attn.c_attn": [d, 3 * d], "attn.c_proj": [d, d]}
    modules |= {"ln_2": [d], "mlp.c_fc": [d, 4 * d], "mlp.c_proj": [4 * d, d]}
    modules = {f"h.{layer}.{name}": shape for layer in range(DISTILGPT2["n_layer"]) for name, shape in modules.items()}
    shapes = {"wte.weight": [DISTILGPT2["vocab_size"], d], "wpe.weight": [DISTILGPT2["n_positions"], d]}
    for name, shape in (modules | {"ln_f": [d]}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}

    torch.manual_seed(0)
    header, data = {}, bytearray()
    for name, shape in shapes.items():
        tensor = torch.normal(1.0 if "ln_" in name and name.endswith("weight") else 0.0, 0.02, shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + tensor.nbytes]}
        data += ctypes.string_at(tensor.data_ptr(), tensor.nbytes)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    words = {str(token): token for token in range(DISTILGPT2["vocab_size"])}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "0"},
    }
    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(DISTILGPT2 | {"layer_norm_epsilon": 1e-5}))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    file = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(file[:8], "little")
    weights = {}
    for name, entry in json.loads(file[8:start]).items():
        if name.endswith(("weight", "bias")) and not name.endswith((".attn.bias", ".attn.masked_bias")):
            first, end = entry["data_offsets"]
            numbers = torch.frombuffer(file[start + first : start + end], dtype=TYPES[entry["dtype"]])
            weights[name.removeprefix("transformer.")] = numbers.view(entry["shape"])
    return weights


class Model:
    """GPT-2 with its caches allocated ahead. A step's shapes never change, so a CUDA graph can capture it."""

    def __init__(self, folder: Path, positions: int, device: str, dtype: torch.dtype) -> None:
        config = json.loads((folder / "config.json").read_text())
        self.heads, self.epsilon = config["n_head"], config["layer_norm_epsilon"]
        weights = read_weights(folder / "model.safetensors")
        # The layers' matrices take `nn.Linear`'s layout, since the file's is several times slower in f16 on the CPU.
        weights |= {name: w.t().contiguous() for name, w in weights.items() if name.startswith("h.") and w.dim() == 2}
        self.weights = {name: tensor.to(device, dtype, copy=True) for name, tensor in weights.items()}
        shape = (config["n_layer"], 2, 1, self.heads, positions, config["n_embd"] // self.heads)
        self.caches = torch.zeros(shape, device=device, dtype=dtype)
        self.token, self.position = (torch.zeros(1, device=device, dtype=torch.int64) for _ in range(2))
        self.masks = torch.full((positions, positions), -torch.inf, device=device, dtype=dtype).triu(1)
        self.graph: torch.cuda.CUDAGraph | None = None

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, x.shape[1:], weight, bias, self.epsilon)

    def forward(self) -> None:
        x = self.weights["wte.weight"][self.token] + self.weights["wpe.weight"][self.position]
        mask = self.masks[self.position]
        for layer, cache in enumerate(self.caches):
            h = f"h.{layer}"
            qkv = self.linear(f"{h}.attn.c_attn", self.norm(f"{h}.ln_1", x)).view(3, 1, self.heads, 1, -1)
            cache.index_copy_(3, self.position, qkv[1:])
            mixed = functional.scaled_dot_product_attention(qkv[0], cache[0], cache[1], mask)
            x += self.linear(f"{h}.attn.c_proj", mixed.reshape(1, -1))
            hidden = self.linear(f"{h}.mlp.c_fc", self.norm(f"{h}.ln_2", x))
            x += self.linear(f"{h}.mlp.c_proj", functional.gelu(hidden, approximate="tanh"))
        self.logits = functional.linear(self.norm("ln_f", x), self.weights["wte.weight"])[0]
        self.next = self.logits.argmax()

    def capture(self) -> None:
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.forward()

    def step(self, token: int, position: int) -> int:
        """The likeliest token to follow this one."""
        self.token.fill_(token)
        self.position.fill_(position)
        if self.graph is None:
            self.forward()
        else:
            self.graph.replay()
        return int(self.next)


def generate(model: Model, prompt: list[int], count: int) -> tuple[list[int], float]:
    """The new tokens and their seconds, which start at the prompt's last token as the example's do."""
    for position, token in enumerate(prompt[:-1]):
        model.step(token, position)
    tokens, started = list(prompt), time.perf_counter()
    for _ in range(count):
        tokens.append(model.step(tokens[-1], len(tokens) - 1))
    return tokens[len(prompt) :], time.perf_counter() - started


def measure(folder: Path, prompt: list[int], count: int, device: str, dtype: torch.dtype) -> None:
    model = Model(folder, len(prompt) + count, device, dtype)
    for mode in ["eager", "in a CUDA graph"] if device == "cuda" else ["eager"]:
        if mode != "eager":
            model.capture()
        generate(model, prompt, min(count, 4))  # The first steps pay for PyTorch's set-up.
        tokens, seconds = generate(model, prompt, count)
        print(*prompt, *tokens)
        print(f"{count / seconds:.1f} tokens a second with PyTorch {torch.__version__} on {device}, {mode}", flush=True)


def compare(folder: Path, prompt: list[int], path: Path, with_transformers: bool) -> None:
    """Gives a reference in float64 the text that the example's greatest logits spell, so that no error compounds."""
    vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
    found = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32).view(-1, vocabulary)
    tokens = prompt + found.argmax(1).tolist()[:-1]
    if with_transformers:
        from transformers import AutoModelForCausalLM

        reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64)
        rows = list(reference(torch.tensor([tokens])).logits[0])
    else:
        model, rows = Model(folder, len(tokens), "cpu", torch.float64), []
        for position, token in enumerate(tokens):
            model.step(token, position)
            rows.append(model.logits)
    expected = torch.stack(rows[len(prompt) - 1 :])
    print(f"logits of up to {expected.abs().max():.3g} differ by at most {(found - expected).abs().max():.2g}")
    print(f"{(found.argmax(1) == expected.argmax(1)).sum()} of {len(found)} likeliest tokens are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("random", help="make a folder of distilgpt2's shape").add_argument("folder", type=Path)
    timing = commands.add_parser("time", help="print the likeliest tokens, and how many come in a second")
    comparing = commands.add_parser("compare", help="check what the example wrote with --temperature 0 --logits FILE")
    for command in (timing, comparing):
        command.add_argument("folder", type=Path)
        command.add_argument("prompt", type=int, nargs="+", help="the numbers of its tokens")
    timing.add_argument("-n", "--tokens", type=int, default=64)
    timing.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    timing.add_argument("--precision", choices=["f32", "f16"], default="f32")
    comparing.add_argument("--logits", type=Path, required=True)
    comparing.add_argument("--transformers", action="store_true", help="take the reference from that library")
    arguments = parser.parse_args()

    with torch.inference_mode():
        if arguments.command == "random":
            write_random(arguments.folder)
        elif arguments.command == "time":
            dtype = TYPES[arguments.precision.upper()]
            measure(arguments.folder, arguments.prompt, arguments.tokens, arguments.device, dtype)
        else:
            compare(arguments.folder, arguments.prompt, arguments.logits, arguments.transformers)


if __name__ == "__main__":
    main()
