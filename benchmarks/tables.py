"""Results as Markdown, a line at a time."""


def header(title, *columns):
    print(f"\n## {title}\n")
    line(*columns)
    line(*["---"] * len(columns))


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
