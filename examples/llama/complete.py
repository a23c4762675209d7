"""Continues a text: python complete.py LLAMA MODEL.gguf tokenizer.json TEXT [OPTION...]"""

import subprocess
import sys

from tokenizers import Tokenizer

program, model, vocabulary, text, *options = sys.argv[1:]
tokenizer = Tokenizer.from_file(vocabulary)
prompt = tokenizer.encode(text).ids
reply = subprocess.check_output([program, model, *map(str, prompt), *options], text=True)
print(tokenizer.decode(prompt + [int(token) for token in reply.split()]))
