"""What making RULER's prompts costs, against one `encode_batch_fast` pass over them.

    python -m benchmarks.generation [--tokenizer NAME] [--length 131072] [--samples 100] [--every 1]

The samples are made in a process of their own, whose whole CPU time is counted, start-up included. The pass also
checks every count that was got by adding up.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import ruler
from ruler.tokenizer import load_tokenizer

TARGET_RATIO = 5
TARGET_MEGABYTES = 1024
TARGET_FILL = 0.98


def samples(arguments, tokenizer, every):
    options = ruler.Options(prefix="prefill" if tokenizer.has_chat_template else "base")
    for name in ruler.SUITES["v1"]:
        for index in range(0, arguments.samples, every):
            yield ruler.make_sample(ruler.TASKS[name], arguments.length, index, tokenizer, options)


def generate(arguments):
    made = samples(arguments, load_tokenizer(arguments.tokenizer), every=1)
    sizes = [(sample.prompt_tokens, sample.prompt_tokens + sample.max_tokens) for sample in made]
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"seconds": usage.ru_utime + usage.ru_stime, "megabytes": megabytes, "sizes": sizes}))


def encode(arguments):
    """CPU seconds for each token, how many samples were counted, and how many of those counts were wrong."""
    tokenizer = load_tokenizer(arguments.tokenizer)
    seconds = tokens = checked = wrong = 0
    for sample in samples(arguments, tokenizer, arguments.every):
        start = time.process_time()
        count = tokenizer.count_prompt(sample.prompt)
        seconds += time.process_time() - start
        tokens += count
        checked += 1
        wrong += count != sample.prompt_tokens
    return seconds / tokens, checked, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--length", type=int, default=131072)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--every", type=int, default=1, help="encode only every Nth sample, and scale the time up")
    parser.add_argument("--generate-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.generate_only:
        return generate(arguments)

    command = [sys.executable, "-m", "benchmarks.generation", *sys.argv[1:], "--generate-only"]
    made = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    tokens = sum(prompt for prompt, _ in made["sizes"])
    fills = [total / arguments.length for _, total in made["sizes"]]
    rate, checked, wrong = encode(arguments)
    ratio = rate * tokens / made["seconds"]
    print(f"{len(fills)} samples, {tokens:,} tokens, {arguments.tokenizer}")
    print(f"generation  {made['seconds']:.1f} CPU s, {made['megabytes']:.0f} MB (target: under {TARGET_MEGABYTES})")
    print(f"one pass    {rate * tokens:.1f} CPU s, from {checked} samples, of which {wrong} were miscounted")
    print(f"ratio       {ratio:.1f} (target: {TARGET_RATIO})")
    print(f"fill        {min(fills):.2%} to {max(fills):.2%} (target: {TARGET_FILL:.0%} to 100%)")
    filled = TARGET_FILL <= min(fills) <= max(fills) <= 1
    return int(not (ratio >= TARGET_RATIO and made["megabytes"] < TARGET_MEGABYTES and filled and not wrong))


if __name__ == "__main__":
    sys.exit(main())
