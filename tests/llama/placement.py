"""Where ggml's scheduler put each node, from the log of a run that has the variables of LOGGED."""

import re

LOGGED = {"GGML_SCHED_DEBUG": 2}
FALLBACK = "ggml's CPU code does it on copies"
PARTLY = "part of the model stays on the CPU, which is slow"

TIMESTAMP = re.compile(r"\d+\.\d\d\.\d{3}\.\d{3} D ")  # a server puts one before each piece of a line
# Of a node that is computed: its op, its backend and its sources.
NODE = re.compile(r"node # *\d+ \( *(\w+)\): .*? \[ *(\w+) +\] use=\d+,c=1:(.*)")


def left_to_the_cpu(log):
    """The ops of the nodes that ran there, cut to ten letters, and llama.cpp's names for fused ops that it gave up.
    It keeps tables of embeddings in host memory, so looking rows up in them does not count; nor does a node between two
    such lookups, which the scheduler keeps with them."""
    nodes = NODE.findall(TIMESTAMP.sub("", log))
    assert any(backend == "KD0" for _, backend, _ in nodes)
    lookups = [False, *(is_lookup(op, sources) for op, _, sources in nodes), False]
    ops = {
        op
        for i, (op, backend, _) in enumerate(nodes, 1)
        if backend == "CPU" and not lookups[i] and not (lookups[i - 1] and lookups[i + 1])
    }
    ops |= set(re.findall(rf"a (\w+) from \w+ to \w+, so {FALLBACK}", log))
    return ops | set(re.findall(r": ([^:\n]+) not supported, set to disabled", log))


def is_lookup(op, sources):
    return op == "GET_ROWS" and re.match(r" *\S*(embd|token|\.weight)\S* \([ \w]+\) \[ +CPU ", sources)


def said_of_placement(log):
    """What the backend itself told the operator."""
    return re.findall(r"kerndial: ((?:the whole|part of the) model .*)", log)
