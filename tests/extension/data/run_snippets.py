"""Load the libraries, evaluate each expression of standard input, and print the values as JSON."""

import ctypes
import json
import sys

import torch

for library in sys.argv[1:]:
    torch.ops.load_library(library)


def last(operator, *arguments):
    operator(*arguments)
    return [argument for argument in arguments if isinstance(argument, torch.Tensor)][-1].tolist()


def outcome(snippet):
    names = {"torch": torch, "ops": torch.ops.kernels, "last": last, "T": torch.tensor, "ones": torch.ones}
    try:
        return eval(snippet, {**names, "library": ctypes.CDLL(sys.argv[-1])})
    except Exception as error:
        return f"{type(error).__name__}: {error}"


print(json.dumps([outcome(snippet) for snippet in json.load(sys.stdin)]))
