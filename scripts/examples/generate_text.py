"""Continue a prompt with a language model from litert-torch: python generate_text.py MODEL tokenizer.json PROMPT

It needs `tokenizers` 1.0. MODEL is a .tflite, .litertlm or .task file whose signatures take the tokens, their
positions and the KV cache, and return the new cache.
"""

import sys

import numpy as np
from tokenizers import Tokenizer

import tosajit

path, tokenizer_path, prompt = sys.argv[1:]
tokenizer = Tokenizer.from_file(tokenizer_path).compile()
tokens = tokenizer.encode(prompt).ids
ends = {token for token, added in tokenizer.get_added_tokens_decoder().items() if added.special}

# The cache stays inside the models, which share it and update it in place.
prefill_key = min(key for key in tosajit.Interpreter(path).get_signature_list() if key.startswith("prefill"))
decode = tosajit.compile(path, signature="decode", state=True)
prefill = tosajit.compile(path, signature=prefill_key, state=decode.state)
chunk = max(info.shape[-1] for info in prefill.inputs)
context = next(iter(decode.state.values())).shape[1]

# Whole chunks of the prompt go through `prefill`, and each later token through `decode`.
filled = min(len(tokens) - 1, context) // chunk * chunk
for start in range(0, filled, chunk):
    prefill(tokens=np.int32([tokens[start : start + chunk]]), input_pos=np.arange(start, start + chunk, dtype=np.int32))

stream = tokenizer.decode_stream(tokens)
for position in range(filled, context):
    (logits,) = decode(tokens=np.int32([[tokens[position]]]), input_pos=np.int32([position]))
    if position == len(tokens) - 1:
        tokens.append(int(logits.argmax()))
        if tokens[-1] in ends:
            break
        print(stream.step(tokens[-1]) or "", end="", flush=True)
print()
