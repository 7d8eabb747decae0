"""Prints results as Markdown."""


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def listed(values, form, between=", "):
    return between.join(format(value, form) for value in values)
